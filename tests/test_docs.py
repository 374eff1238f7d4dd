"""The configs, the help and the docs agree with the code."""

import re
import runpy
import shlex
import subprocess
import sys
from functools import cache

import pytest
from helpers import ROOT, cli
from omegaconf import OmegaConf

from imgcls.commands.help import commands
from imgcls.config.compose import compose_jobs
from imgcls.config.groups import groups
from imgcls.config.nodes import flatten

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
CONFIGS = sorted(file for file in ROOT.glob("configs/**/*.yaml") if "local" not in file.parts)


def name_of(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("group", groups())
def test_every_choice_composes_with_the_defaults_that_the_reference_gives(group):
    for choice in groups()[group]:
        (cfg,) = compose_jobs("train", [f"{group}={choice}"])
        assert choice in cfg.callbacks if group == "callbacks" else cfg.record.choices[group] == choice
        assert missing_from_the_reference(cfg) == []


@pytest.mark.parametrize("command", commands())
def test_every_command_composes_and_has_help(command):
    assert compose_jobs(command, [])[0].record.command == command
    assert f"\n  {command} " in cli("--help")
    assert f"imgcls {command} " in cli(command, "--help")


def test_help_lists_the_groups_and_imports_nothing_slow():
    code = "import sys; from imgcls.commands.cli import main; main(['train', '--help']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], encoding="utf-8")
    assert all(f"  {group}: " in output for group in groups())
    assert not {"torch", "hydra", "numpy"} & set(output.splitlines()[-1].split())


def test_cfg_job_prints_the_config():
    assert "max_epochs: 7" in cli("train", "trainer.max_epochs=7", "--cfg", "job")


def test_every_key_has_a_comment():
    # Experiments and debug presets only set keys that are explained where they are defined.
    files = [file for file in CONFIGS if file.parent.name not in ("experiment", "debug")]
    bare = re.compile(r"(?m)^ {0,2}(?!_target_|defaults)\w+: [^#\n]+$")
    assert [(name_of(file), line) for file in files for line in bare.findall(file.read_text("utf-8"))] == []


def test_the_reference_is_up_to_date():
    written = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == written, "Run: python scripts/write_reference.py"


@pytest.mark.parametrize("command", commands())
def test_the_reference_has_every_default_of_a_command(command):
    assert missing_from_the_reference(compose_jobs(command, [])[0]) == []


def missing_from_the_reference(cfg):
    """The keys that Hydra composed, with their values, which the page does not give."""
    composed = OmegaConf.to_container(cfg)
    del composed["record"]
    listed = listed_defaults()
    keys = [(key, value) for key, value in flatten(composed).items() if value != {}]  # such as scheduler=none
    return [(key, value) for key, value in keys if (key, value) not in listed and (key, ["…"]) not in listed]


@cache
def listed_defaults():
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    pairs = re.findall(r"(?:\| |<br>)`([\w.]+)=([^`]+)`", page)
    for key, cell in re.findall(r"(?m)^\| `(\S+)` \| (`.*?) \|", page):
        pairs += [(key, value) for value in re.findall(r"`(.*?)`", cell)]
    return [item for key, value in pairs for item in flatten(read_value(value), f"{key}.").items()]


def read_value(text):
    """As OmegaConf reads it, to which 1e-3 is a number."""
    return OmegaConf.to_container(OmegaConf.create(f"value: {text}"))["value"]


# The commands of extending.md need its files, and test_template.py runs them.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "extending.md"], ids=name_of)
def test_commands_in_the_docs_compose(page):
    assert_commands_compose(page.read_text("utf-8"))


def test_commands_in_the_configs_compose():
    comments = [
        line for file in CONFIGS for line in re.findall(r"(?m)^# +(imgcls .*?)(?:  |$)", file.read_text("utf-8"))
    ]
    assert assert_commands_compose("\n".join(comments)) > 20


def assert_commands_compose(text):
    lines = re.findall(r"(?m)^imgcls (.*)", text) + re.findall(r"`imgcls ([^`]*)`", text)
    for line in lines:
        command, *words = shlex.split(line, comments=True)
        assert command in [*commands(), "--help"], line
        if "--help" not in line:
            assert compose_jobs(command, [word for word in words if word not in ("--cfg", "job")]), line
    return len(lines)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [anchor_of(heading) for heading in headings], anchor


def anchor_of(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def test_notebooks_are_stored_without_outputs():
    notebooks = [file.read_text("utf-8") for file in ROOT.glob("notebooks/*.ipynb")]
    assert notebooks
    assert not any("output_type" in text for text in notebooks)
