"""Labels images with the model.onnx beside this file: python predict.py photos --output answers.csv

Resizing, normalising and calibrating are inside the model. This script only decodes the files and writes the table.
"""

import argparse
import csv
import io
import itertools
import json
import os
import re
import sys
import unicodedata
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports to Microsoft; it must precede the import

import numpy as np
import onnxruntime
from PIL import Image, ImageCms, ImageOps

with suppress(ImportError):  # for the HEIC photos of iPhones
    from pillow_heif import register_heif_opener

    register_heif_opener()

SUFFIXES = ".jpg .jpeg .jpe .jfif .png .webp .tif .tiff .bmp .gif .ppm .pgm .jp2 .avif .heic .heif .dcm .dicom".split()  # noqa: SIM905
FORMATS = [name for suffix, name in Image.registered_extensions().items() if suffix in SUFFIXES]
CLUTTER = re.compile(r"\..*|__macosx|__pycache__|@eadir", re.IGNORECASE)
ID_TITLE = re.compile(r"(image|img|file)[ _]?(id|name|path)?|id|name|path", re.IGNORECASE)
FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)'*[=+\-@]", re.ASCII)  # a spreadsheet would run it
JSON_KEYS = (
    *("classes", "targets", "value_range", "bands", "decode_size", "allows_loss", "input_columns"),
    *("boxes", "subjects", "good_only", "cut_points", "positive_threshold"),
)
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
sys.path.append(str(Path(__file__).parent))  # which Python leaves out under -I or PYTHONSAFEPATH, or for an import
extras: Any = import_module("extras") if Path(__file__).with_name("extras.py").exists() else None  # few models need it
Outputs = dict[str, np.ndarray]  # of the model, for one image
About = dict[str, Any]  # the model's metadata
Images = list[tuple[str, list[Path]]]  # each one's id, and the files that it may mean
Table = dict[str, list[str]]  # the cells of each column


def read_picture(path: Path, about: About) -> np.ndarray:
    """Upright 8-bit pixels, channels × height × width, as the model saw its images in training."""
    with Image.open(path, formats=FORMATS) as image:
        image.filename = ""  # or Pillow maps the file into memory, which scrambles a TIFF that lies on its side
        tags = getattr(image, "tag_v2", {}) if image.format == "TIFF" else {}
        is_deep = image.mode.startswith(("I", "F")) or max(tags.get(258, [8])) > 8  # 258: the bits of each band
        is_deep_colour = image.format == "PNG" and ";16" in str(image.tile) and not is_deep
        if tags and (is_deep or "bands" in about) and not is_plain_tiff(image, tags):
            raise ValueError("only `imgcls predict` reads this kind of TIFF")
        has_more = (
            getattr(image, "is_animated", False) and image.format != "MPO"
        )  # a JPEG's second picture is a preview
        if (has_more and "bands" not in about) or tags.get(277, 1) > len(image.getbands()):  # 277: the count of bands
            accept_loss(about, "only its first page, frame or three bands would be read")
        if is_deep or "bands" in about or (is_deep_colour and "value_range" in about):
            stored = read_16_bit_png(path) if is_deep_colour else stored_values(image)
            white = 1 if image.mode == "F" else 4095 if tags.get(258) == (12,) else 65535
            return scaled(stored, white if is_deep or is_deep_colour else None, image.info.get("transparency"), about)
        if size := about.get("decode_size"):  # this model was trained on JPEGs that were decoded at a reduced scale
            image.draft(None, size if image.getexif().get(274) in (5, 6, 7, 8) else size[::-1])  # 274: the orientation
        ImageOps.exif_transpose(image, in_place=True)
        return on_white(in_srgb(image), about)


def is_plain_tiff(image: Image.Image, tags: Any) -> bool:
    """Pillow misreads the other deep ones, and those with more bands than it knows, with no error."""
    is_8_bit = tags.get(258) == (8,) * len(image.getbands()) and 1 not in tags.get(338, ())  # not premultiplied
    is_grey = image.mode.startswith("I;16") or (tags.prefix == b"II" and (image.mode == "F" or tags.get(258) == (16,)))
    return (is_8_bit or is_grey) and tags.get(262) in (1, 2) and 42113 not in tags  # black is 0, and no value is a gap


def stored_values(image: Image.Image) -> np.ndarray:
    is_plain = image.mode in ("L", "LA", "RGB", "RGBA") or image.mode.startswith(("I", "F"))
    return np.atleast_3d(np.asarray(ImageOps.exif_transpose(image if is_plain else image.convert("RGB"))))


def read_16_bit_png(path: Path) -> np.ndarray:
    """Pillow keeps only one byte of each colour's value, so it is asked for each byte in turn."""

    def unpack(change: Any) -> np.ndarray:
        with Image.open(path, formats=["PNG"]) as image:
            image.tile = [tile._replace(args=change(tile.args)) for tile in image.tile]
            return np.asarray(ImageOps.exif_transpose(image), np.uint16)

    high, low = unpack(str), unpack(lambda mode: "RGBA" if mode == "LA;16B" else mode.replace("16B", "16L"))
    with Image.open(path, formats=["PNG"]) as image:
        return 256 * high + (low[..., [1, 1, 1, 3]] if "LA;16B" in str(image.tile) else low)


def scaled(stored: np.ndarray, white: int | None, transparent: Any, about: About) -> np.ndarray:
    """Choose the model's bands, and bring its range of values to 0..255. An 8-bit image has no `white`."""
    bands = [band - 1 for band in about.get("bands", [])]
    if max(bands, default=0) >= stored.shape[2]:
        raise ValueError(f"the model takes band {max(bands) + 1}, and this script reads {stored.shape[2]} of this file")
    values = stored[..., bands] if bands else stored[..., :3]
    low, high = np.array(about.get("value_range", [0, white]) if white else [0, 255], np.float32).T
    if "value_range" not in about and ((values < low) | (values > high)).any():
        raise ValueError(f"its values lie outside 0..{high:g}. Save it with 8 or 16 bits")
    pixels = np.rint(np.nan_to_num((values - low) * (255 / (high - low))).clip(0, 255)).astype(np.uint8)
    if pixels.shape[2] == 1:
        pixels = pixels.repeat(3, axis=2)
    if pixels.shape[2] == 2:  # they become red and green
        pixels = np.pad(pixels, ((0, 0), (0, 0), (0, 1)))
    if bands or (stored.shape[2] < 4 and transparent is None):
        return pixels.transpose(2, 0, 1)
    alpha = np.rint(stored[..., 3] / 257) if stored.shape[2] == 4 else 255 * (stored != transparent).any(axis=2)
    return on_white(Image.fromarray(np.dstack([pixels, alpha.astype(np.uint8)])), about)


def in_srgb(image: Image.Image) -> Image.Image:
    """A colour profile that is damaged, or is for another mode, is passed over, as viewers do."""
    with suppress(KeyError, OSError, TypeError, ImageCms.PyCMSError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        mode = {"RGB ": "RGB", "CMYK": "CMYK", "GRAY": "L"}[profile.profile.xcolor_space]
        fits = mode == {"P": "RGB", "RGBA": "RGB", "LA": "L"}.get(image.mode, image.mode)
        if fits and "srgb" not in (profile.profile.profile_description or "").lower():
            converted = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB").apply(
                image.convert(mode)
            )
            if image.has_transparency_data:
                converted.putalpha(image.convert("RGBA").getchannel("A"))
            return converted
    return image


def on_white(image: Image.Image, about: About) -> np.ndarray:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        clear, *partly, _ = image.getchannel("A").histogram()
        if 2 * sum(partly) > image.width * image.height or clear == image.width * image.height:
            accept_loss(about, "its alpha channel whitens nearly all of the picture")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.stack([np.asarray(band) for band in (image if image.mode == "RGB" else image.convert("RGB")).split()])


def accept_loss(about: About, loss: str) -> None:
    if not about["allows_loss"]:
        raise ValueError(f"{loss}. To accept that, add --allow-loss")


def images_below(folder: Path) -> list[Path]:
    found = []
    for here, folders, files in os.walk(folder, onerror=lambda error: stop(str(error)), followlinks=True):
        above = [each.resolve() for each in (Path(here), *Path(here).parents)]  # a link may lead back to one of these
        loops = [name for name in folders if any(up.is_relative_to(Path(here, name).resolve()) for up in above)]
        folders[:] = [name for name in folders if not CLUTTER.fullmatch(name) and name not in loops]
        found += [Path(here, name) for name in files if is_image(name) and not CLUTTER.fullmatch(name)]
    return sorted(found, key=Path.as_posix) or stop(f"{folder} holds no images.")


def is_image(name: str | Path) -> bool:
    return Path(name).suffix.lower() in SUFFIXES


def list_files(paths: list[Path]) -> Images:
    """The ids start where the paths part."""
    files = dict.fromkeys(file for path in paths for file in (images_below(path) if path.is_dir() else [path]))
    top = paths[0] if len(paths) == 1 and paths[0].is_dir() else os.path.commonpath([path.parent for path in paths])
    return [(file.relative_to(top).as_posix(), [file]) for file in files]


def read_table(path: Path) -> Table:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        separator = max(",;\t|", key=text.partition("\n")[0].count)
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
        cells = [[cell.strip() for cell in line] for line in lines if any(line)]
        header, *rows = [[cell[cell[:1] == "'" and bool(FORMULA.match(cell)) :] for cell in row] for row in cells]
    except (ValueError, csv.Error) as error:
        stop(f"{path} is no folder, image or table that this script reads ({error}). Save it as CSV in UTF-8.")
    if len(set(header)) < len(header) or any(any(row[len(header) :]) for row in rows):
        stop(f"The first line of {path} must give each column a name of its own.")
    return {title: [row[at] if at < len(row) else "" for row in rows] for at, title in enumerate(header)}


def list_rows(table: Table, folder: Path, id_column: str | None) -> Images:
    """An id is a file's path, or else its name, with or without the suffix."""
    named: dict[tuple[int, str], list[Path]] = defaultdict(list)
    for file in images_below(folder):
        below = file.relative_to(folder)
        for rank, name in enumerate([file, below, below.with_suffix(""), Path(file.name), Path(file.stem)]):
            named[rank, unicodedata.normalize("NFC", name.as_posix())].append(file)

    def files_of(cell: str) -> list[Path]:
        name = unicodedata.normalize("NFC", cell).replace("\\", "/").removeprefix("./")
        return next((named[rank, name] for rank in range(5) if (rank, name) in named), [])

    fitting = [id_column] if id_column else [title for title in table if any(map(files_of, table[title]))]
    fitting = [title for title in fitting if ID_TITLE.fullmatch(title)] or fitting  # a label 7 also names 7.jpg
    if len(fitting) != 1 or not table.get(fitting[0]):
        stop(f"Which of {', '.join(table)} names the images in {folder}? Give --id-column NAME, or --images FOLDER.")
    if files_of(fitting[0]) and not ID_TITLE.fullmatch(fitting[0]):
        stop(f"The table starts with the image {fitting[0]}. Add a first line that names its columns.")
    return [(cell, files_of(cell)) for cell in table[fitting[0]]]


def answer(outputs: Outputs, about: About) -> dict[str, str]:
    """One image's cells, by their columns. Without outputs they are empty."""
    cells: dict[str, str] = {}
    for target, task in about.get("targets", {"": about}).items():
        prefix, classes = target and f"{target}_", task["classes"]
        titles = [target or "label", *(prefix + name for name in ["confidence", *(f"p_{name}" for name in classes)])]
        if not outputs or not classes:
            cells |= dict.fromkeys(titles, "") if classes else {titles[0]: str(outputs.get(f"{prefix}value", [""])[0])}
            continue
        shares = outputs[f"{prefix}probabilities"].astype(float).round(6)
        if task["task"] == "multilabel":
            given = np.flatnonzero(outputs.get(f"{prefix}label", shares > 0.5))
            label = ("|" if " " in "".join(classes) else " ").join(classes[at] for at in given)
            confidence = np.maximum(shares, 1 - shares).min()
        else:
            place = int(outputs.get(f"{prefix}label", shares.argmax()))
            label, confidence = classes[place], shares[place]
        cells |= dict(zip(titles, [label, *(f"{share:.6f}" for share in (confidence, *shares))], strict=True))
    if "good_only" in about:  # the image's distance over the threshold
        cells["score"] = f"{shares[1] / max(shares[0], 1e-6):.6f}" if outputs else ""
    return cells


def stop(message: str) -> Any:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


def write_table(rows: list[list[str]], output: Path | None) -> None:
    """Another file of that name is kept, as answers.kept-1.csv."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(["'" * bool(FORMULA.match(c)) + c for c in row] for row in rows)
    # A file's name may have bytes that are not UTF-8. They are written as in a URL.
    content = re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) - 0xDC00:X}", text.getvalue()).encode()
    if not output:
        sys.stdout.buffer.write(content)
        return
    if output.is_file() and output.read_bytes() not in (b"", content):
        names = (output.with_stem(f"{output.stem}.kept-{number}") for number in itertools.count(1))
        kept = output.rename(next(name for name in names if not name.exists()))
        print(f"{output} was there already. It is kept as {kept}", file=sys.stderr)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(content)


def open_model(workers: int) -> tuple[Any, About]:
    """Each of the workers takes whole images, which is faster than sharing each image among the threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES // workers
    session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"), options, ["CPUExecutionProvider"])
    stored = session.get_modelmeta().custom_metadata_map
    about = {key: json.loads(stored[key]) for key in JSON_KEYS if key in stored}
    return session, about | {key: stored[key] for key in ("task", "positive") if key in stored}


def predict(
    session: Any, about: About, images: Images, table: Table, cut: Any, workers: int
) -> tuple[list[Outputs], dict[int, str]]:
    """Each image's outputs, and why those that have none could not be read. `cut` gives a row's box, if there are any."""
    columns = extras.column_inputs(table) if "input_columns" in about else {}
    names, rows_of, faults = [output.name for output in session.get_outputs()], defaultdict(list), {}
    outputs: list[Outputs] = [{} for _ in images]
    for row, (_, files) in enumerate(images):
        rows_of[tuple(files)].append(row)

    def run(files: tuple[Path, ...]) -> None:
        picture = None  # which its rows share
        for row in rows_of[files]:
            try:
                if len(files) != 1:
                    raise ValueError(f"{len(files) or 'no'} files have this name")
                picture = read_picture(files[0], about) if picture is None else picture
                feed = {name: values[row : row + 1] for name, values in columns.items()}
                batches = session.run(names, feed | {"images": (cut(picture, row) if cut else picture)[None]})
                outputs[row] = {name: np.asarray_chkfinite(each[0]) for name, each in zip(names, batches, strict=True)}
            except Exception as error:  # a damaged file can make a decoder raise anything
                faults[row] = str(error)

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(run, rows_of))
    return outputs, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="+", type=Path, help="folders and images, or one CSV table")
    parser.add_argument("--output", type=Path, help="the CSV file to write; by default the table is printed")
    parser.add_argument("--images", type=Path, help="the folder of a table's images; by default the table's own")
    parser.add_argument("--id-column", help="the column of a table that names the images")
    parser.add_argument("--allow-loss", action="store_true", help="read files whose further pages or bands are lost")
    parser.add_argument("--box-columns", nargs=4, help="for a model of boxes: the left, top, right and bottom")
    parser.add_argument("--subject-column", help="for a model of subjects: the column that names them")
    parser.add_argument("--subject-pattern", help="or a regular expression that finds them in the ids")
    parser.add_argument("--each-image", action="store_true", help="join no subjects, and look for no boxes")
    given = parser.parse_args()
    paths = [Path(os.path.abspath(path)) if path.exists() else stop(f"{path} does not exist.") for path in given.input]
    if given.output and (given.output.suffix.lower() != ".csv" or Path(os.path.abspath(given.output)) in paths):
        stop("--output must name a .csv file of its own.")
    tables = [path for path in paths if not path.is_dir() and not is_image(path)]
    if tables and len(paths) > 1:
        stop(f"{tables[0]} is no folder and no image. Give a table in a command of its own.")
    table, folder = read_table(tables[0]) if tables else {}, Path(os.path.abspath(given.images or paths[0].parent))
    workers = 1 if len(paths) == 1 and is_image(paths[0]) else min(CORES, 8)
    session, about = open_model(workers)
    about["allows_loss"] |= given.allow_loss
    joins = "subjects" in about and not given.each_image
    if (given.box_columns and "boxes" not in about) or ((given.subject_column or given.subject_pattern) and not joins):
        stop("Those options are for a model that learned from boxes, or from subjects.")
    table, id_column = extras.with_a_row_a_photo(table, about, given.id_column) if joins else (table, given.id_column)
    images = list_rows(table, folder, id_column) if tables else list_files(paths)

    ids, titles = [image_id for image_id, _ in images], list(answer({}, about))
    front, cut = {"image_id": ids}, None  # the columns that stand before the answers
    subjects = joins and extras.subjects_in(table, ids, about, given.subject_column, given.subject_pattern)
    if given.box_columns or ("boxes" in about and not given.each_image):
        front, cut = extras.boxes_in(table, ids, about, given.box_columns, titles)
    outputs, faults = predict(session, about, images, table, cut, workers)
    reasons = sorted(f"{front['image_id'][row]}: {reason}" for row, reason in faults.items())
    if subjects:
        joined = extras.joined_outputs(subjects, outputs, about)
        front, outputs = {"subject": list(joined)}, list(joined.values())
    rows = [[*cells, *answer(own, about).values()] for *cells, own in zip(*front.values(), outputs, strict=True)]
    write_table([[*front, *titles], *rows], given.output)
    if reasons:
        outcome = "count in no subject's answer" if subjects else "have an empty label"
        stop("\n  ".join([f"{len(reasons):,} images could not be read, and {outcome}:", *reasons[:50]]))


if __name__ == "__main__":
    Image.MAX_IMAGE_PIXELS = 125_000_000  # Pillow refuses twice this
    mistakes: Any = extras.UserError if extras else ()
    try:
        main()
    except mistakes as error:
        stop(str(error))
