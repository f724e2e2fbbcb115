"""Migrations of the classifiers, their layers and their checkpoints."""

from skvision._runtime.migrations import Migrations

MIGRATIONS: Migrations = {}
