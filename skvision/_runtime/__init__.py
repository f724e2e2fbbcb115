"""Plumbing shared by every other package."""
