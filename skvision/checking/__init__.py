"""Checks of a data set: unreadable files, duplicates, hidden groups and informative sizes."""

from skvision.checking._check import (
    DataCheck as DataCheck,
    Duplicate as Duplicate,
    check_dataset as check_dataset,
    class_table as class_table,
    count_sets as count_sets,
    headline as headline,
)
from skvision.checking._copies.search import Copies as Copies, without_blanks as without_blanks
from skvision.checking._duplicates import (
    NEAR_SEARCH_LIMIT as NEAR_SEARCH_LIMIT,
    find_duplicates as find_duplicates,
    reading_key as reading_key,
    search_copies as search_copies,
)
from skvision.checking._findings import Entry as Entry, Finding as Finding, group_name as group_name
from skvision.checking._groups import hidden_groups as hidden_groups
from skvision.checking._patients import (
    patient_groups as patient_groups,
    shared_patient_tags as shared_patient_tags,
)
from skvision.checking._sizes import size_warning as size_warning
