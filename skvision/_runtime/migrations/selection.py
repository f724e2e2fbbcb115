"""Migrations of `AutoClassifier`."""

from skvision._runtime.migrations import Migrations, new_parameters

MIGRATIONS: Migrations = {
    2: {"AutoClassifier": new_parameters(memory=None, positive=None, recall=None)},
}
