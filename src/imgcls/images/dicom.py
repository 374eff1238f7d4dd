"""DICOM files, read by pydicom as a viewer shows them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, pixel_array

from ..containers.paths import open_file
from .picture import BadImageError, Values, check_size, require_bands

_BEYOND_ANY_WINDOW = np.array([-(2**24), 2**24])


def read_dicom(path: Path, bands: tuple[int, ...], on_loss: Callable[[str], object]) -> Values:
    """`bands` count through the frames, as they do through the pages of a TIFF."""
    try:
        dataset = pydicom.dcmread(open_file(path), defer_size="1 MB")
        check_size(dataset.Columns, dataset.Rows)
        count, first = int(dataset.get("NumberOfFrames") or 1), _frame(dataset, 0)
        colours = first.bands.shape[2]
        require_bands(count * colours, bands)
        places = [divmod(band - 1, colours) for band in bands]
        chosen = [(_frame(dataset, frame) if frame else first).bands[..., colour] for frame, colour in places]
    except (InvalidDicomError, BytesLengthException, AttributeError, KeyError, RuntimeError) as error:
        reason = " ".join(str(error).split())  # for a compressed file, pydicom lists the plug-ins to install
        raise BadImageError(f"cannot be read as DICOM: {reason}") from error
    if count > 1 and not bands:
        example = "1,2,3" if colours == 3 else count // 2 + 1
        on_loss(
            f"Only the first of {count} frames is read, and the rest is lost. Choose up to three, as in data.bands=[{example}]"
        )
    return first._replace(bands=np.dstack(chosen)) if bands else first


def _frame(dataset: pydicom.Dataset, frame: int) -> Values:
    """An enhanced file keeps the scale and the window in groups: one for all frames, and one for each."""
    shared, own = dataset.get("SharedFunctionalGroupsSequence", []), dataset.get("PerFrameFunctionalGroupsSequence", [])
    for group in [*shared[:1], *own[frame : frame + 1]]:
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for settings in group.get(name, [])[:1]:
                dataset.update(settings)
    return _as_shown(dataset, pixel_array(dataset, index=frame))


def _as_shown(dataset: pydicom.Dataset, stored: np.ndarray) -> Values:
    """Through the file's own palette or window. One that has neither takes the scale of the data set."""
    kind, bits = dataset.PhotometricInterpretation, dataset.BitsStored
    mode = f"DICOM {kind}"
    if kind == "PALETTE COLOR":
        colours = apply_color_lut(stored, dataset)[..., :3]
        return Values(colours, (0, np.iinfo(colours.dtype).max), mode, is_deep=False)
    if stored.ndim == 3:
        return Values(stored, (0, 2**bits - 1), mode, is_deep=bits > 8)

    numbers = apply_modality_lut(stored, dataset)
    has_table = bool(dataset.get("VOILUTSequence"))
    has_window = has_table or all(dataset.get(name) is not None for name in ("WindowCenter", "WindowWidth"))
    if has_window:
        with np.errstate(over="ignore"):  # of a sigmoid window, far from its centre
            ends = apply_voi_lut(_BEYOND_ANY_WINDOW, dataset)
            numbers = apply_voi_lut(np.rint(numbers).astype(int) if has_table else numbers, dataset)
    else:
        lowest = -(2 ** (bits - 1)) if dataset.PixelRepresentation else 0
        ends = apply_modality_lut(np.array([lowest, lowest + 2**bits - 1]), dataset)
    black, white = float(ends.min()), float(ends.max())
    numbers = numbers.astype(np.float32)
    if kind == "MONOCHROME1":  # its lowest value is white
        numbers = black + white - numbers
    return Values(numbers[..., None], (black, white), mode, is_deep=bits > 8 and not has_window)
