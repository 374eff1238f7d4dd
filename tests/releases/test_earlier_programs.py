"""Programs that were written against a release still run. Add a folder for each release, and never change an old one."""

import inspect
import runpy
from functools import reduce
from importlib import import_module
from pathlib import Path

import pytest

import imgcls

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/names.txt"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def what_is_broken(line):
    """A line of names.txt reads `module:Class.method(argument,argument)`."""
    module, _, call = line.partition(":")
    name, _, arguments = call.rstrip(")").partition("(")
    try:
        found = reduce(getattr, name.split("."), import_module(f"{imgcls.__name__}.{module}".rstrip(".")))
    except (ImportError, AttributeError):
        return f"{line} is gone"
    if "(" not in call:
        return None
    then = arguments.split(",") if arguments else []
    now = [parameter for parameter in inspect.signature(found).parameters.values() if parameter.name != "self"]
    named = [parameter for parameter in now if not str(parameter).startswith("*")]
    still_first = [parameter.name for parameter in named[: len(then)]] == then
    others_optional = all(parameter.default is not parameter.empty for parameter in named[len(then) :])
    return None if still_first and others_optional else f"{line} now takes {[each.name for each in now]}"


def test_every_public_name_is_there_and_takes_the_same_arguments(release):
    lines = (release / "names.txt").read_text("utf-8").splitlines()
    assert list(filter(None, map(what_is_broken, lines))) == []


def test_a_module_that_is_put_together_by_hand_trains(release, photos):
    assert runpy.run_path(str(release / "module_by_hand.py"))["train"](photos) > 0.8
