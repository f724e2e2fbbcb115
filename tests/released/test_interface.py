"""A program written against a release keeps working."""

import json
from pathlib import Path

import pytest

from tests.released.interface import interface


@pytest.mark.parametrize("file", sorted(Path(__file__).parent.glob("*.json")), ids=lambda f: f.stem)
def test_names_arguments_and_flags_stay(file):
    today = interface()
    for name, arguments in json.loads(file.read_text()).items():
        for argument, (place, default) in arguments.items():
            new_place, new_default = today[name][argument]
            assert place in (None, new_place), f"{name}: {argument} has moved"
            assert default in ("required", new_default), f"{name}: {argument} has a new default"
        required = {key for key, (_, default) in today[name].items() if default == "required"}
        assert required <= set(arguments), f"{name} needs a new argument"
