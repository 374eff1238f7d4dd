"""The part of `imgcls auto` that turns its candidates into configs of `imgcls train`, and measures them."""

import copy
import math
import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from omegaconf import DictConfig
from pydantic import ValidationError

from ...config.instantiate import instantiate_classifier, instantiate_loss, instantiate_model_plan
from ...config.nodes import plain
from ...config.overrides import split_override
from ...config.resolve import resolve_from_data, resolve_input
from ...config.stored.config_file import typed_keys
from ...config.stored_data import record_of
from ...config.targets import checking_keys
from ...config.values import require_int
from ...data.augment import Augmentation
from ...data.datamodule import ImageDataModule
from ...data.preparing.preprocessing import channel_statistics, choose_input, choose_preprocess, nearest_multiple
from ...errors import UserError, some
from ...experiments.auto.contest import SECONDS_TO_STOP
from ...experiments.auto.deadline import Deadline
from ...experiments.auto.planner import Attempt, Candidate, Measured
from ...experiments.auto.speed import HeadSpeed, measure_head_speed, measure_speed
from ...experiments.launchers import LocalSlot, Slot
from ...images.fingerprints import TrainingRecord
from ...models.accelerators import choose_precision, require_working_gpu
from ...models.classifier import Classifier
from ...models.linear_probe import Loss
from ...models.module import ClassifierModule
from ...models.plan import ModelPlan
from ...runs.folder import RunFolder
from ...spec import DataSpec, Preprocess, Size
from ...system.console import log
from ...training.devices import choose_accelerator, choose_gpus
from .auto_data import Glance, copy_data_paths
from .job_queue import build_slots, compose_job, job_arguments, write_job

_STRIDE = 32  # of a convolutional network, which would drop the pixels beyond a multiple of it
_USUAL_SIDE = 256  # a larger side is tried only if the images have that many pixels
_HEAD = ("model.head_only=true", "model.fit_head=true", "augment=none", "trainer.max_epochs=1", "optimizer.lr=0")
_VIEWS = {"none": 1, "mirror": 2}  # the augmentations under which frozen layers run only once


def choose_devices(cfg: DictConfig) -> tuple[torch.device, Sequence[Slot]]:
    """For this process's own work, and for the jobs: the GPUs that were chosen, less any that is full."""
    if cfg.trainer.strategy != "auto" or cfg.queue.cluster:
        raise UserError("auto runs one candidate on each GPU of this machine. Remove trainer= and queue.cluster.")
    own, device = copy.deepcopy(cfg), torch.device(choose_accelerator(cfg.trainer.accelerator))
    if device.type == "cuda":
        key, gpus = (
            ("queue.gpus", cfg.queue.gpus) if cfg.trainer.devices == 1 else ("trainer.devices", cfg.trainer.devices)
        )
        chosen = choose_gpus(plain(gpus), key)
        working = [index for index in chosen if _works(index)] or chosen
        require_working_gpu(device := torch.device("cuda", working[0]), "trainer=cpu")
        if cfg.trainer.devices == 1:
            own.queue.gpus = working
    slots = build_slots(own, len(cfg.candidates) or 1)
    return device, [replace(slot, seconds_to_stop=SECONDS_TO_STOP) for slot in slots if isinstance(slot, LocalSlot)]


def _works(gpu: int) -> bool:
    try:
        require_working_gpu(torch.device("cuda", gpu), "trainer=cpu")
    except UserError as error:
        log.warning(f"GPU {gpu} is left out. {error}")
        return False
    return True


class Recipes:
    """The candidates of a config, for this data and this machine."""

    def __init__(self, cfg: DictConfig, glance: Glance, device: torch.device) -> None:
        if fixed := typed_keys(cfg) & {"model", "model.name", "init_from"}:
            raise UserError(f"auto chooses the models, so remove {fixed.pop()}=. configs/auto.yaml has its candidates.")
        self.cfg, self.glance, self.device = cfg, glance, device
        self.candidates = {name: _candidate(name, keys) for name, keys in plain(cfg.candidates).items() if keys}
        if "trainer.max_epochs" in typed_keys(cfg):  # a key that is typed is held fixed
            epochs = require_int(cfg, "trainer.max_epochs", 1)
            for name, each in self.candidates.items():
                self.candidates[name] = replace(each, epochs=each.epochs and (epochs, epochs))
        self.typed_size = None
        if "data.image_size" in typed_keys(cfg) and cfg.data.image_size != "auto":
            self.typed_size = choose_input(plain(cfg.data), Preprocess((1, 1)), True)["image_size"]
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
        """In seconds an operation, of the heads. Until one has been timed, anything may fit."""
        speeds = [each.speed for (_, roughly), each in self._measured.items() if each and not roughly]
        return 0.7 * min(
            (each.passing / each.operations for each in speeds if isinstance(each, HeadSpeed)), default=0.0
        )

    def config_of(self, attempt: Attempt, *more: str) -> DictConfig:
        """`imgcls train` makes the same head before its first epoch, which then changes nothing."""
        training = [f"trainer.max_epochs={attempt.epochs}"] if attempt.epochs else _HEAD
        size = f"data.image_size=[{attempt.size[0]},{attempt.size[1]}]"
        return self._compose(attempt.candidate, [size, *training, *more])

    def write_job(self, attempt: Attempt, run: RunFolder, folds: int, refit: bool = False) -> None:
        deadline = f"+callbacks.deadline._target_={Deadline.__module__}.Deadline"
        keys = ["score_test=false", "~report", "checkpoint_minutes=1", deadline]
        keys += ["data.val_fraction=0", "data.fold=null"] * refit + [f"data.folds={folds}"] * (attempt.folds > 1)
        job = self.config_of(attempt, *keys)
        job.record.command = "crossval" if attempt.folds > 1 else "train"
        write_job(job, run)

    def make_head(self, attempt: Attempt, data: ImageDataModule, run: RunFolder) -> tuple[Classifier, Loss]:
        """The frozen network and the run's loss, as `imgcls train` would make them for the images that have been read."""
        job, read = self.config_of(attempt), data.prepared.preprocess
        plan = self._plan(job)
        resolve_input(job, plan)
        chosen = plain(job.data) | {"channels": read.channels}
        preprocess = choose_preprocess(chosen, plan.expected_input(), Augmentation(), data.channel_choices)
        preprocess = replace(preprocess, value_range=read.value_range, bands=read.bands, allows_loss=read.allows_loss)
        if job.data.normalize == "data":
            mean, std = channel_statistics(data.prepared.inventory)
            preprocess = replace(preprocess, mean=mean, std=std)
        classifier = instantiate_classifier(job, plan, replace(data.prepared, preprocess=preprocess))
        if plan.checkpoint:
            classifier.record = TrainingRecord(record_of(plan.checkpoint).images)
        resolve_from_data(job, data)
        loss = instantiate_loss(job, data.prepared)
        write_job(job, run)
        return classifier.to(self.device).eval(), ClassifierModule(classifier, loss=loss).loss.to(self.device)

    def _compose(self, name: str, forced: Sequence[str] = ()) -> DictConfig:
        """A later word of the same key wins: the user's own come after the recipe's."""
        words = [*self.candidates[name].recipe, *job_arguments(self.cfg), *forced]
        job = compose_job(self.cfg, list({split_override(word)[0]: word for word in words}.values()))
        copy_data_paths(self.cfg, job)
        return job

    def _plan(self, job: DictConfig) -> ModelPlan:
        accelerator = job.trainer.accelerator = self.device.type
        job.trainer.precision = choose_precision(job.trainer.precision, accelerator, "trainer.precision")
        return instantiate_model_plan(job)

    def _measure(self, name: str, roughly: bool) -> Measured:
        plan = self._plan(job := self._compose(name))
        sizes, is_head = self._sizes(name, plan.expected_input().patch), not self.candidates[name].epochs
        # On a GPU small images take as long as large ones, so there it is measured on the largest.
        size = sizes[-1] if self.device.type != "cpu" else sizes[len(sizes) // 3]
        preprocess, spec = replace(plan.expected_input(), size=size), DataSpec("regression", ())
        with checking_keys("model", job.model):
            classifier = (
                plan.outline(spec, preprocess) if roughly else plan.build(spec, preprocess, job.trainer.precision)
            )
        device = torch.device("meta") if roughly else self.device
        if is_head:
            return Measured(measure_head_speed(classifier, device), sizes)
        views = (
            _VIEWS.get(job.record.choices.get("augment"), 0)
            if job.model.cache_frozen and job.data.cache != "none"
            else 0
        )
        return Measured(measure_speed(classifier, device, views, plan.fit_head), sizes)

    def _sizes(self, name: str, patch: int) -> list[Size]:
        """In the proportions of the usual image."""
        if self.typed_size:
            return [(nearest_multiple(self.typed_size[0], patch), nearest_multiple(self.typed_size[1], patch))]
        step, aspect = patch if patch > 1 else _STRIDE, min(max(self.glance.aspect, 1 / 4), 4)
        sides = sorted(self.candidates[name].sides)
        sizes = set()
        for side in [side for side in sides if side <= max(_USUAL_SIDE, math.sqrt(self.glance.area))] or sides[:1]:
            height = nearest_multiple(side / math.sqrt(aspect), step)
            sizes.add((height, nearest_multiple(side**2 / height, step)))
        return sorted(sizes, key=math.prod)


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
            f"candidates.{name} needs a recipe and sides, and epochs unless it is a head, as in configs/auto.yaml. {some(faults)}"
        ) from error
