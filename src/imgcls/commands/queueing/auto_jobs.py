"""The part of `imgcls auto` that turns its candidates into configs of `imgcls train`, and measures them."""

import copy
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import torch
from omegaconf import DictConfig
from pydantic import ValidationError

from ...config.instantiate import instantiate_datamodule, instantiate_model_plan
from ...config.nodes import plain
from ...config.overrides import split_override
from ...config.resolve import resolve_devices
from ...config.stored.config_file import typed_keys
from ...data.datamodule import ImageDataModule
from ...data.preparing.prepared import PreparedData
from ...data.preparing.preprocessing import nearest_multiple
from ...errors import UserError, some
from ...experiments.auto.deadline import Deadline
from ...experiments.auto.planner import Attempt, Candidate, Measured
from ...experiments.auto.speed import measure_speed
from ...models.accelerators import choose_device
from ...runs.folder import RunFolder
from ...spec import Preprocess, Size
from ...system.console import log
from ...tasks.interface import ModelNeeds
from .job_queue import compose_job, job_arguments, write_job

_STRIDE = 32  # of a convolutional network, which would drop the pixels beyond a multiple of it
_USUAL_SIDE = 224  # a larger side is tried only if the images have that many pixels
_VIEWS = {"none": 1, "mirror": 2}  # the augmentations under which frozen layers run only once


def read_data(cfg: DictConfig) -> ImageDataModule:
    """At a tiny size, which is enough to count, check and split the images."""
    if fixed := typed_keys(cfg) & {"model", "model.name", "init_from"}:
        raise UserError(f"auto chooses the models, so remove {fixed.pop()}=. configs/auto.yaml lists its candidates.")
    if cfg.trainer.strategy != "auto" or cfg.queue.cluster:
        raise UserError("auto runs one candidate on each GPU of this machine. Remove trainer= and queue.cluster.")
    small = copy.deepcopy(cfg)
    small.data.image_size, small.data.can_flip, small.data.normalize = 32, False, "none"
    data = instantiate_datamodule(small)
    data.connect(ModelNeeds(Preprocess((32, 32))))
    if not data.prepared.count("val"):
        raise UserError("auto chooses its models by a validation split. Raise data.val_fraction above 0.")
    data.prepared.require_digest(cfg.record.get("digest", data.prepared.digest))
    cfg.record.digest = data.prepared.digest
    return data


class Recipes:
    """The candidates of a config, for this data and this machine."""

    def __init__(self, cfg: DictConfig, data: PreparedData) -> None:
        self.cfg, self.data = cfg, data
        self.candidates = {name: _candidate(name, keys) for name, keys in plain(cfg.candidates).items() if keys}
        for name, candidate in self.candidates.items():  # a key that is typed is held fixed
            if "trainer.max_epochs" in typed_keys(cfg):
                self.candidates[name] = replace(candidate, epochs=(cfg.trainer.max_epochs,) * 2)
        self._measured: dict[tuple[str, bool], Measured | None] = {}

    def measure(self, name: str, roughly: bool) -> Measured | None:
        """None if it cannot be built, as when its weights cannot be downloaded. The other candidates go on.

        `roughly` needs no weights. It takes the candidate's operations at the best rate that any has shown here.
        """
        if (name, roughly) not in self._measured:
            try:
                self._measured[name, roughly] = self._measure(name, roughly)
            except (UserError, RuntimeError, MemoryError) as error:
                log.warning(f"The candidate {name} is left out: {error}")
                self._measured[name, True] = self._measured[name, False] = None
            torch.cuda.empty_cache()
        measured = self._measured[name, roughly]
        return measured._replace(speed=measured.speed.scaled(self._best_rate())) if measured and roughly else measured

    def _best_rate(self) -> float:
        """In seconds an operation. Until a candidate has been timed, anything may fit."""
        pairs = [(self._measured.get((name, False)), self._measured.get((name, True))) for name in self.candidates]
        rates = (
            timed.speed.predicting(1) / counted.speed.predicting(1) for timed, counted in pairs if timed and counted
        )
        return 0.8 * min(rates, default=0.0)

    def config_of(self, attempt: Attempt, *more: str) -> DictConfig:
        size = f"data.image_size=[{attempt.size[0]},{attempt.size[1]}]"
        return self._compose(attempt.candidate, [size, f"trainer.max_epochs={attempt.epochs}"], more)

    def write_job(self, attempt: Attempt, folder: RunFolder) -> None:
        deadline = f"+callbacks.deadline._target_={Deadline.__module__}.Deadline"
        job = self.config_of(attempt, "score_test=false", "~report", "checkpoint_minutes=1", deadline)
        job.record.command = "crossval" if self.cfg.cross_validate else "train"
        write_job(job, folder)

    def _compose(self, name: str, planned: Sequence[str] = (), forced: Sequence[str] = ()) -> DictConfig:
        """A later word of the same key wins: the user's own come after the recipe's."""
        words = [*self.candidates[name].recipe, *planned, *job_arguments(self.cfg), *forced]
        return compose_job(self.cfg, list({split_override(word)[0]: word for word in words}.values()))

    def _measure(self, name: str, roughly: bool) -> Measured:
        job = self._compose(name)
        resolve_devices(job)
        plan = instantiate_model_plan(job)
        sizes, device = self._sizes(name, plan.expected_input().patch), choose_device(job.trainer.accelerator)
        # On a GPU small images take as long as large ones, so there it is measured on the largest.
        preprocess = replace(self.data.preprocess, size=sizes[0] if device.type == "cpu" else sizes[-1])
        views = _VIEWS.get(job.record.choices.augment, 0) if job.model.cache_frozen and job.data.cache != "none" else 0
        spec = replace(self.data.tasks.spec, inputs=())  # they cost next to nothing
        if roughly:
            classifier, device = plan.outline(spec, preprocess), torch.device("meta")
        else:
            classifier = plan.build(spec, preprocess, job.trainer.precision)
        return Measured(measure_speed(classifier, device, views, plan.fit_head), sizes)

    def _sizes(self, name: str, patch: int) -> list[Size]:
        """In the proportions of the usual image, unless that is nearly square."""
        step, facts = patch if patch > 1 else _STRIDE, [each for each in self.data.inventory.store.facts if each.width]
        if "data.image_size" in typed_keys(self.cfg):
            typed = plain(self.cfg.data.image_size)
            height, width = typed if isinstance(typed, list) else (typed, typed)
            return [(nearest_multiple(height, patch), nearest_multiple(width, patch))]
        aspect = min(max(median([each.width / each.height for each in facts] or [1]), 1 / 4), 4)
        stretch = 1 if 2 / 3 < aspect < 3 / 2 else math.sqrt(aspect)
        largest = max(_USUAL_SIDE, math.sqrt(median([each.width * each.height for each in facts] or [0])))
        sides = sorted(self.candidates[name].sides)
        sides = [side for side in sides if side <= largest] or sides[:1]
        return sorted(
            {(nearest_multiple(side / stretch, step), nearest_multiple(side * stretch, step)) for side in sides}
        )


def _candidate(name: str, keys: dict[str, object]) -> Candidate:
    if not re.fullmatch(r"\w+", name):
        raise UserError(f"candidates.{name}: a candidate's name may have only letters, digits and _.")
    try:
        return Candidate(**keys)  # type: ignore[arg-type]
    except (ValidationError, TypeError) as error:
        faults = (
            [f"{each['loc'][0]}: {each['msg']}" for each in error.errors()]
            if isinstance(error, ValidationError)
            else []
        )
        raise UserError(
            f"candidates.{name} needs a recipe, sides and epochs, as in configs/auto.yaml. {some(faults)}"
        ) from error
