"""Record the names, arguments and flags of a release: python -m tests.released.interface FILE."""

import inspect
import json
import sys
from pathlib import Path

import skvision as sv
from skvision.cli._parser import make_parser


def _arguments(function):
    """Each argument's place, or None if it has only a name, and its default."""
    found = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        by_place = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            found[parameter.name] = [place if by_place else None, default]
    return {name: value for name, value in found.items() if not name.startswith("_")}


def _own_methods(cls):
    for name in dir(cls):
        method = inspect.getattr_static(cls, name)
        method = getattr(method, "fn", method)  # under available_if
        ours = inspect.isfunction(method) and method.__module__.startswith("skvision")
        if ours and not name.startswith("_"):
            yield name, method


def interface():
    found = {}
    for module in (sv, sv.nn, sv.datasets, sv.images, sv.plotting):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                found[f"{module.__name__}.{name}"] = _arguments(value)
            # A layer promises the methods of Layer, which is recorded once.
            if inspect.isclass(value) and sv.nn.Layer not in value.__mro__[1:]:
                for method, function in _own_methods(value):
                    found[f"{module.__name__}.{name}.{method}"] = _arguments(function)
    for command, parser in make_parser()._subparsers._group_actions[0].choices.items():
        flags = [flag for action in parser._actions for flag in action.option_strings]
        found[f"skvision {command}"] = {flag: [None, "optional"] for flag in flags}
    return found


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in interface().items()]
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
