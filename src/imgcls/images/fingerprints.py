"""Recognises an image, and its copies, from 75 bytes: two checksums, its mean colour, and an 8×8 grey picture."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

FINGERPRINT = np.dtype([("file", "<u4"), ("pixels", "<u4"), ("colour", "u1", 3), ("grey", "u1", (8, 8))])
_FARTHEST_COPY = 4.0  # in grey levels. JPEG and resizing move a photo's fingerprint by about 1
_SAVED_AGAIN, _OTHER_SCENE = 1.25, 8.0  # in grey levels too
_CANDIDATES, _CROWD = 41, 8
_LEANING = 0.3
_NEARER_THAN_CROWD = 0.3
_ROUNDING = 0.3  # of a fingerprint's grey levels. A smaller distance is no sign of a closer likeness
_CHUNK = 2048
THUMBNAIL_SIZE = (32, 32)


def fingerprint(thumbnails: np.ndarray, checksums: Sequence[int]) -> np.ndarray:
    """A row for each 32×32 RGB thumbnail, and the checksum of its file."""
    prints = np.zeros(len(thumbnails), FINGERPRINT)
    prints["file"], prints["pixels"] = checksums, [zlib.crc32(thumbnail.tobytes()) for thumbnail in thumbnails]
    strips = thumbnails.reshape(-1, 8, 4, 32, 3).sum(axis=2, dtype=np.uint16)
    blocks = strips.reshape(-1, 8, 8, 4, 3).sum(axis=3) / 16
    prints["colour"], prints["grey"] = np.rint(blocks.mean(axis=(1, 2))), np.rint(blocks.mean(axis=3))
    return prints


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Some images, known by their content."""

    fingerprints: np.ndarray = field(default_factory=lambda: np.zeros(0, FINGERPRINT))
    ids: frozenset[str] = frozenset()  # of others, whose files are gone and which an older run knew only by name

    def __len__(self) -> int:
        return len(self.fingerprints) + len(self.ids)

    def __or__(self, other: "ImageSet") -> "ImageSet":
        is_new = ~np.isin(_keys(other.fingerprints), _keys(self.fingerprints))
        return ImageSet(np.concatenate([self.fingerprints, other.fingerprints[is_new]]), self.ids | other.ids)

    def holds(self, prints: np.ndarray, ids: Sequence[str] = ()) -> np.ndarray:
        """For each image, whether it is one of these, or a copy that was saved again, resized or mirrored."""
        found = np.zeros(len(prints), bool)
        found[: len(ids)] = [image_id in self.ids for image_id in ids]
        if len(self.fingerprints) and len(prints):
            found |= _equals(self.fingerprints, prints, "file") | _equals(self.fingerprints, prints, "pixels")
            found[~found] = _is_near(self.fingerprints, prints[~found])
        return found


def _keys(prints: np.ndarray) -> np.ndarray:
    return prints["file"].astype(np.uint64) << np.uint64(32) | prints["pixels"]


def _equals(known: np.ndarray, prints: np.ndarray, checksum: str) -> np.ndarray:
    """Among a million images some checksums agree by chance, so the pictures must agree too."""
    order = known[checksum].argsort()
    match = known[order[known[checksum][order].searchsorted(prints[checksum]).clip(max=len(known) - 1)]]
    found = match[checksum] == prints[checksum]
    for part in np.array_split(np.flatnonzero(found), len(prints) // _CHUNK + 1):
        found[part] = _distance(match[part], prints[part]) <= _FARTHEST_COPY
    return found


def _is_near(known: np.ndarray, prints: np.ndarray) -> np.ndarray:
    """A copy is close to its original, and far closer than to other images. Under a fixed camera all are close."""
    known = known[np.unique(known["pixels"], return_index=True)[1]]
    tree = KDTree(_coarse_frequencies(known))
    is_close, stands_out, leans = np.zeros((3, len(prints)), bool)
    for start in range(0, len(prints), _CHUNK):
        part = prints[start : start + _CHUNK]
        # Two flat pictures differ little even when they are not the same.
        allowed = np.minimum(_FARTHEST_COPY, _ROUNDING + 0.2 * part["grey"].std(axis=(1, 2)))
        points = _coarse_frequencies(part)
        nearest, _ = tree.query(points, eps=1, distance_upper_bound=_FARTHEST_COPY, workers=-1)
        asking = np.flatnonzero(nearest <= allowed)
        _, candidates = tree.query(points[asking], range(1, min(_CANDIDATES, len(known)) + 1), eps=1, workers=-1)
        distances = _distance(known[candidates], part[asking, None])
        order = distances.argsort(axis=1, kind="stable")
        distances, neighbours = np.take_along_axis(distances, order, 1), known[np.take_along_axis(candidates, order, 1)]

        at, least = start + asking, distances[:, 0]
        is_close[at] = least <= allowed[asking]
        crowd = distances[:, _CROWD - 1] if len(known) >= _CROWD else np.inf
        stands_out[at] = (np.maximum(least, _ROUNDING) <= _NEARER_THAN_CROWD * crowd) | _is_in_a_burst(distances)
        leans[at] = _leans_to_one(distances[:, :_CROWD], neighbours[:, :_CROWD])
    # Under a fixed camera, no single image can be told from a copy. A whole folder that was saved again can.
    are_copies = (leans & is_close).sum() > max(2 * _CROWD, is_close.sum() / 2)
    return is_close & (stands_out | are_copies)


def _is_in_a_burst(distances: np.ndarray) -> np.ndarray:
    """The frames of a burst are a crowd too. But it is a small one, and beyond it lies another scene."""
    nearer, further = distances[:, :-1], distances[:, 1:]
    has_gap = ((further >= _OTHER_SCENE) & (nearer <= _NEARER_THAN_CROWD * further)).any(axis=1)
    return has_gap & (distances[:, 0] <= _SAVED_AGAIN)


def _leans_to_one(distances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """A new image lies amid its neighbours. A copy is as much further from the others as its original is."""
    further = np.square(distances[:, 1:]) - np.square(distances[:, :1])
    apart = np.square(_distance(neighbours[:, 1:], neighbours[:, :1]))
    # Images that differ in one way only, as readings of a dial do, lie in a row, where new ones lean by chance.
    is_scattered = 5 * apart.min(axis=1, initial=np.inf) >= apart.max(axis=1, initial=0)
    return is_scattered & (further > _LEANING * apart).all(axis=1)


def _distance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The root mean square of the difference, in grey levels, in the mirror image that fits best."""
    grey, theirs = one["grey"].astype(np.float32), other["grey"]
    shading = np.min([np.square(grey - np.flip(theirs, axes)).mean(axis=(-2, -1)) for axes in ((), -1, -2)], axis=0)
    return np.sqrt(shading + np.square(one["colour"].astype(np.float32) - other["colour"]).mean(axis=-1))


def _coarse_frequencies(prints: np.ndarray) -> np.ndarray:
    """Sixteen numbers that mirroring does not change, and whose distance never exceeds that of the pictures."""
    waves = np.cos(np.pi * np.outer(np.arange(4), np.arange(8) + 0.5) / 8).astype(np.float32)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True) * np.sqrt(8)
    return abs(waves @ prints["grey"] @ waves.T).reshape(-1, 16)


@dataclass(frozen=True)
class TrainingRecord:
    """What a model's weights have learned from. No score may count these images."""

    inherited: ImageSet = field(default_factory=ImageSet)  # through its starting weights, or from its teacher
    own: ImageSet = field(default_factory=ImageSet)
    data_digest: str = ""  # of the data set and the split that `own` is from

    @property
    def images(self) -> ImageSet:
        return self.inherited | self.own
