"""Each image's embedding, which is computed once and then found in the cache."""

import hashlib
import zlib
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...data.store.disk_images import file_key
from ...data.store.features import load_features
from ...errors import UserError
from ...inference.predictor import Predictor
from ...models.checkpoint import weights_digest
from ...system.console import progress

_USUAL_PART = 256  # images


def embed_once(predictor: Predictor, paths: list[str]) -> np.ndarray:
    """A row for each path, which is NaN where the image cannot be read."""
    model, parts = predictor.members[0].classifier, []
    about = repr((weights_digest(model), model.network, model.preprocess, model.precision))
    for part in progress(list(_parts(paths)), "Embedding parts of the images"):
        key = hashlib.sha256(repr((about, list(map(file_key, part)))).encode()).hexdigest()
        stored = load_features(key, (len(part), model.feature_count), partial(_embed, predictor, part), on_disk=True)
        if stored is None:
            raise UserError("There is no room for the embeddings. Set IMGCLS_CACHE to a disk with more.")
        parts.append(np.array(stored.array))
    return np.concatenate(parts)


def _parts(paths: list[str]) -> Iterator[list[str]]:
    """A part ends where a path's own hash says so. New images then change only the parts that they fall into."""
    start = 0
    for end, path in enumerate(paths, 1):
        if zlib.crc32(ascii(path).encode()) % _USUAL_PART == 0 or end == len(paths):
            yield paths[start:end]
            start = end


def _embed(predictor: Predictor, paths: list[str]) -> Iterator[np.ndarray]:
    for batch in predictor.outputs(paths, with_embeddings=True):
        rows = np.full((len(batch.errors), predictor.members[0].classifier.feature_count), np.nan, np.float32)
        if batch.embeddings:
            rows[[not error for error in batch.errors]] = batch.embeddings[0].numpy()
        yield rows
