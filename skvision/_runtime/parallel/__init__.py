"""Threads, worker processes and clusters."""
