"""NumPy's .npz and .npy files. Nothing in them is unpickled."""

import re
import zipfile
from pathlib import Path

import numpy as np

from ..errors import UserError, some
from ..spec import check_image_limit
from ..system.console import log
from ..system.hardware import usable_memory
from .container import Listed, as_cell
from .stack import Stack, StackedPictures, side_of

_CHANNELS = (1, 3, 4)
_SMALLEST_SIDE = 16  # a shorter row of numbers is more likely to be labels or features
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data"}
_LABEL_WORDS = {"y", "label", "labels", "lbl", "lbls", "target", "targets"}
_LIST_WORDS = {"class", "classes", "category", "categories", "name", "names", "classnames", "labelnames"}
_SPLITS = {"training": "train", "train": "train", "validation": "val", "valid": "val", "val": "val"}
_SPLITS |= {"testing": "test", "test": "test", "publictest": "val", "privatetest": "test"}
_ROLE = "|".join(sorted(_IMAGE_WORDS | _LABEL_WORDS))
_RUN_TOGETHER = re.compile(rf"({_ROLE})?({'|'.join(_SPLITS)})({_ROLE})?")  # as in xtrain
_NAMING = "Save them as in np.savez(FILE, x_train=…, y_train=…, x_test=…, y_test=…), with a label for each image."


class Arrays(StackedPictures):
    """An array of images, and one of labels, for each split. An image is named as in `train_images/0`."""

    def __init__(self, path: Path) -> None:
        self.path, self.arrays = path, _load(path)
        if "" in self.arrays and _is_one_picture(self.arrays[""]) and not label_file_of(path):
            self.arrays[""] = self.arrays[""][None]
        stacks = {key: stack for key, array in self.arrays.items() if (stack := _as_stack(array)) is not None}
        # Rows of labels or of features may have the length of a picture.
        rows = [key for key, stack in stacks.items() if stack.values.ndim == 2]
        doubtful = rows if len(rows) < len(stacks) else [key for key in rows if _LABEL_WORDS & set(_words(key))]
        self.images = {key: stack for key, stack in stacks.items() if key not in doubtful}
        if not self.images:
            raise UserError(
                f"{path} holds {_shapes(self.arrays)}, and no images. Those need the shape N×H×W, or N×H×W×3."
            )
        check_image_limit(sum(map(len, self.images.values())), path)
        super().__init__(
            {
                f"{key}/{row}".lstrip("/"): (stack, row)
                for key, stack in self.images.items()
                for row in range(len(stack))
            }
        )

    @property
    def others(self) -> dict[str, np.ndarray]:
        """All but the images, and with them those of a file of labels."""
        others = {key: array for key, array in self.arrays.items() if key not in self.images}
        if file := label_file_of(self.path):
            beside = _load(file)
            others |= {"labels": beside.popitem()[1]} if len(beside) == 1 else beside
        return {key: array for key, array in others.items() if array.size}

    @property
    def name_lists(self) -> dict[str, dict[int, str]]:
        """The arrays that name the classes, such as class_names."""
        counts = set(map(len, self.images.values()))
        return {
            key: dict(enumerate(map(as_cell, array.tolist())))
            for key, array in self.others.items()
            if _is_name_list(key, array) and (len(self.images) > 1 or len(array) not in counts)
        }

    def table(self) -> Listed:
        """The arrays' names tell the splits, and which labels go with which images."""
        lists = self.name_lists
        others = {key: array for key, array in self.others.items() if key not in lists}
        found = f"{self.path} has images in {_shapes({key: self.arrays[key] for key in self.images})}"
        rows: list[dict[str, str]] = []
        splits, unpaired = [], dict(others)
        for key, stack in self.images.items():
            part = set(_words(key)) - _IMAGE_WORDS
            split = next((word for word in part if word in _SPLITS), "")
            own = {
                other: array
                for other, array in others.items()
                if array.shape[:1] == (len(stack),) and (len(self.images) == 1 or (part and part <= set(_words(other))))
            }
            if len(self.images) > 1 and not ((own or split == "test") and (split or any(map(str.isdecimal, part)))):
                raise UserError(f"{found}, and the names do not tell the split and the labels of {key}. {_NAMING}")
            titled = {_title(other, part): array for other, array in own.items()}
            rows += _rows(len(stack), titled if len(titled) == len(own) else own)  # y and labels may differ
            splits += [split] * len(stack)
            unpaired = {other: array for other, array in unpaired.items() if other not in own}

        if lost := {key: array for key, array in unpaired.items() if _are_labels(key, array)}:
            raise UserError(f"{found}, and the labels in {_shapes(lost)} fit none of them. {_NAMING}")
        if unpaired:
            log.info(f"{self.path.name}: not used, as they fit no images: {_shapes(unpaired)}")
        titles = dict.fromkeys(title for row in rows for title in row)
        columns = {title: [row.get(title, "") for row in rows] for title in titles}
        if len(set(splits)) > 1:
            if "" in splits:
                raise UserError(f"{found}, and only some are named by their split. {_NAMING}")
            columns = {"split": splits} | columns
        return self.names, columns


def label_file_of(path: Path) -> Path | None:
    """Such as y_train.npy beside x_train.npy, or set-test-labels.npz beside set-test-imgs.npz."""
    words, suffix = set(_words(path.stem)), path.suffix.lower()
    # A folder may have thousands of single pictures, and is not searched for each.
    may_be_a_stack = not path.stem[-1].isdecimal() and bool(words & {*_IMAGE_WORDS, *_SPLITS})
    if words & _LABEL_WORDS or not (suffix == ".npz" or (suffix == ".npy" and may_be_a_stack)):
        return None

    def rest(file: Path) -> list[str]:
        return [word for word in _words(file.stem) if word not in _IMAGE_WORDS | _LABEL_WORDS]

    beside = [file for file in sorted(path.parent.glob("[!.]*.np[yz]")) if _LABEL_WORDS & set(_words(file.stem))]
    found = [file for file in beside if rest(file) == rest(path)]
    if len(found) > 1:
        raise UserError(f"Any of {some(file.name for file in found)} could hold the labels of {path}. Keep one there.")
    return found[0] if found else None


def _load(path: Path) -> dict[str, np.ndarray]:
    """Other files in an .npz, such as a README, are passed over."""
    try:
        if path.suffix.lower() == ".npy":
            return {"": np.lib.format.open_memmap(path, "r")}
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if re.fullmatch(r"(?!__MACOSX/).*\.npy", entry.filename)]
            if any(entry.flag_bits & 1 for entry in entries):
                raise UserError(f"{path} needs a password. Save its arrays again without one.")
            if 2 * (size := sum(entry.file_size for entry in entries)) > usable_memory():
                raise UserError(
                    f"{path} unpacks to {size / 1e9:,.1f} GB, over half of the free memory. Save it as Parquet."
                )
            return {
                entry.filename.removesuffix(".npy"): np.lib.format.read_array(archive.open(entry), allow_pickle=False)
                for entry in entries
            }
    except (UserError, PermissionError):
        raise
    except Exception as error:  # a damaged header can make NumPy or a decompressor raise anything
        raise UserError(
            f"{path} is damaged, or holds Python objects, which are not loaded because they could run code. Save "
            "plain arrays of numbers or text."
        ) from error


def _is_one_picture(array: np.ndarray) -> bool:
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNELS)


def _as_stack(array: np.ndarray) -> Stack | None:
    """None for an array of anything but pictures."""
    if array.dtype.kind not in "buif" or not array.size:
        return None
    if array.ndim == 2:
        return Stack(array) if max(side_of(array.shape[1], count) for count in (1, 3)) >= _SMALLEST_SIDE else None
    if array.ndim == 4 and array.shape[3] not in _CHANNELS and array.shape[1] in _CHANNELS:
        array = np.moveaxis(array, 1, -1)
    elif array.ndim == 4 and array.shape[2] in _CHANNELS and min(array.shape[:2]) > 4:
        array = np.moveaxis(array, -1, 0)  # H×W×3×N, as MATLAB stores them
    is_stack = (array.ndim == 3 and array.shape[2] > 4) or (array.ndim == 4 and array.shape[3] in _CHANNELS)
    return Stack(array) if is_stack else None


def _words(name: str) -> list[str]:
    """In lower case, with one spelling for each split: trainY, Y_training and ytrain all have y and train."""
    words: list[str] = []
    for word in map(str.lower, re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", name)):
        joined = _RUN_TOGETHER.fullmatch(word)
        words += filter(None, joined.groups()) if joined else [word]
    return [_SPLITS.get(word, word) for word in words]


def _title(key: str, part: set[str]) -> str:
    """An array's name, without the words that tie it to its images."""
    words = [word for word in _words(key) if word not in part]
    if set(words) <= _LABEL_WORDS:
        return "label"
    return key.lower() if key.startswith("arr_") or words == _words(key) else "_".join(words)


def _is_name_list(key: str, array: np.ndarray) -> bool:
    words = set(_words(key))
    is_text = array.ndim == 1 and array.dtype.kind in "SU" and not words & _SPLITS.keys()
    return is_text and bool(words & _LIST_WORDS or (words & _LABEL_WORDS and len(set(array.tolist())) == len(array)))


def _are_labels(key: str, array: np.ndarray) -> bool:
    return array.size > 1 and bool(_LABEL_WORDS.intersection(_words(key))) and not _LIST_WORDS.intersection(_words(key))


def _rows(count: int, arrays: dict[str, np.ndarray]) -> list[dict[str, str]]:
    """Labels with several numbers for each image give a column for each class, named by its place."""
    rows: list[dict[str, str]] = [{} for _ in range(count)]
    for title, array in arrays.items():
        prefix = "" if title == "label" or len(arrays) == 1 else f"{title}_"
        for row, values in zip(rows, array.reshape(count, -1).tolist(), strict=True):
            cells = [as_cell(int(each) if isinstance(each, float) and each.is_integer() else each) for each in values]
            row |= {title: cells[0]} if len(cells) == 1 else {f"{prefix}{at}": cell for at, cell in enumerate(cells)}
    return rows


def _shapes(arrays: dict[str, np.ndarray]) -> str:
    return some(f"{key or 'an array'} of {array.shape}" for key, array in arrays.items())
