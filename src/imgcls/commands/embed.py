"""`imgcls embed`."""

import math
from pathlib import Path

import numpy as np
import torch
from omegaconf import DictConfig

from ..config.nodes import plain
from ..config.pretrained import pretrained_classifier
from ..config.values import require_choice, require_int
from ..errors import UserError
from ..evaluation.step_results import StepResults
from ..inference.inputs import input_paths, list_inputs
from ..inference.predictor import Predictor
from ..runs.outputs import protected_output
from ..system.console import log, progress
from ..system.files import absolute_path, existing_path, write_atomically


def run(cfg: DictConfig) -> Path:
    sources, output = input_paths(plain(cfg.input)), absolute_path(cfg.output or ".")
    if output.suffix.lower() != ".npz":
        raise UserError(f"output={cfg.output} must name a .npz file, such as embeddings.npz.")
    skip = require_choice(cfg, "data.on_bad_image", ["error", "skip"]) == "skip"
    images = existing_path(cfg.images, "images") if cfg.images else None
    samples, _ = list_inputs(sources, images, cfg.id_column, cfg.data.encoding, cfg.data.sheet)
    batch_size = require_int(cfg, "data.batch_size", 1)
    allows_loss = require_choice(cfg, "data.on_lost_content", ["error", "warn"]) == "warn"
    has_model = "_target_" in cfg.model
    if has_model == bool(cfg.checkpoint) or (cfg.checkpoint and cfg.data.image_size != "auto"):
        raise UserError("embed takes either checkpoint=runs/NAME, or model=dinov2_small with any data.image_size.")
    model = pretrained_classifier(cfg) if has_model else plain(cfg.checkpoint)
    predictor = Predictor(model, cfg.device, cfg.precision, batch_size=batch_size, allows_loss=allows_loss)

    embeddings, errors = StepResults(), []
    paths = [sample.path for sample in samples]
    batches = predictor.outputs(paths, with_embeddings=True, cells=predictor.empty_cells(len(paths)))
    for batch in progress(batches, "Embedding batches", math.ceil(len(samples) / batch_size)):
        errors += batch.errors
        if batch.embeddings:
            embeddings.append(torch.cat(batch.embeddings, dim=1))
    for sample, error in zip(samples, errors, strict=True):
        if error and not sample.fault:
            sample.mark("unreadable", error)

    if ids := [sample.id for sample in samples if not sample.fault]:
        with protected_output(output) as path, write_atomically(path, binary=True) as file:
            np.savez(file, image_id=np.array(ids), embedding=embeddings.take()[0].numpy())
        log.info(f"Wrote the embeddings of {len(ids):,} images to {output}")
    if faults := [sample.fault.detail for sample in samples if sample.fault]:
        listed = "\n  ".join([f"{len(faults):,} images are left out:", *faults[:50]])
        if not (skip and ids):
            raise UserError(f"{listed}\nMend them, or accept that with data.on_bad_image=skip.")
        log.warning(listed)
    return output
