"""Migrations of the results of comparisons."""

from skvision._runtime.migrations import Migrations

MIGRATIONS: Migrations = {}
