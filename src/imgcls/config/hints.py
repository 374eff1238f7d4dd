"""Rewords Hydra's complaints about an override, with the nearest names."""

import re
from contextlib import suppress

import hydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf

from ..errors import did_you_mean, some
from ..system.files import CONFIGS
from .groups import groups
from .nodes import flatten
from .overrides import split_override

# What lightning-hydra-template calls things, for those who come from it.
_OTHER_NAMES = {
    "ckpt_path": "Use resume= to carry on a run, init_from= to start from its weights, or checkpoint= to evaluate it.",
    "hparams_search": "Use `imgcls tune`.",
    "tags": "Use note=.",
    "task_name": "Use note=, or name the folder with run_dir=.",
    "test": "Use score_test=.",
}


def explain(error: Exception, command: str, overrides: list[str]) -> str:
    for key, value in map(split_override, overrides):
        if key in groups() and value == "null":
            return f"{key}=null is not a choice. Choose {some(groups()[key], 40)}."
    if listed := re.match(r"Ambiguous value for argument '(.*?)=(.*)'", str(error)):
        key, value = listed.groups()
        return f"{key} has several values. For a list, write {key}=[{value}]; for a grid, use `imgcls train -m`."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        others = " For any other network of timm: model=timm model.name=NAME." if group == "model" else ""
        nearest = did_you_mean(choice, error.options)
        return f"There is no {group}={choice}.{nearest} Choose {some(error.options, 40)}.{others}"
    if refused := re.match(r"Could not override '(.*?)'", str(error)):
        chosen = [override for override in overrides if split_override(override)[0] in groups()]
        with suppress(HydraException), hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
            return unknown_key(refused[1], hydra.compose(command, chosen))
    return f"{error}\nSee `imgcls {command} --help`."


def unknown_key(key: str, cfg: DictConfig) -> str:
    if key in _OTHER_NAMES:
        return f"There is no key {key}. {_OTHER_NAMES[key]}"
    keys = list(flatten(OmegaConf.to_container(cfg)))
    group, _, name = key.partition(".")
    owners = [
        f"{group}={choice}"
        for choice in groups().get(group, [])
        if re.search(rf"(?m)^ *{re.escape(name)}:", (CONFIGS / group / f"{choice}.yaml").read_text(encoding="utf-8"))
    ]
    if name and owners and group in cfg:
        return f"{key} is not a key of the chosen {group}. It goes with {some(owners)}: add one to the command."
    siblings = [other.partition(".")[2] for other in keys if other.startswith(f"{group}.")]
    nearest = did_you_mean(name, siblings).replace(" '", f" '{group}.") or did_you_mean(key, [*keys, *groups()])
    same_name = [other for other in keys if other.endswith(key.rpartition(".")[2])]
    same_name = [other for other in same_name if f".{key}".endswith(f".{other}")] or same_name
    hint = f" Did you mean {some(same_name, 3)}?" if same_name else nearest
    adding = f"To pass an argument that the YAML does not list, write +{key}=…"
    return f"There is no key {key}.{hint} {adding if siblings and not hint else '--help lists the keys.'}"


def losses_for(task: str) -> str:
    files = {name: OmegaConf.load(CONFIGS / "loss" / f"{name}.yaml") for name in groups()["loss"]}
    return some(name for name, file in files.items() if task in OmegaConf.select(file, "tasks", default=[]))
