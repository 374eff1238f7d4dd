"""Each box of a table, of COCO or of Pascal VOC is a sample."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from candidates import HEAD, LINEAR, tiny
from helpers import cli, column, metrics, picture, read, refused, rows, save, train, write
from PIL import Image

from imgcls import CsvDataModule
from imgcls.images import reader
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds

PLACES = [(4, 6, 28, 26), (44, 8, 72, 30), (10, 36, 34, 58)]
CORNERS = "data.box_columns=[xmin,ymin,xmax,ymax]"
TABLE = ["data=csv", "data.table=boxes.csv", CORNERS]


def write_pictures(count=20):
    """Each has both classes, so only its boxes can be classified. The boxes of a picture are far apart in the list."""
    boxes = []
    for number in range(count):
        whole = picture(number, 2, (80, 60))
        for at, (left, top, right, bottom) in enumerate(PLACES):
            colour = (number + at) % 2
            whole.paste(picture([number, at], colour, (right - left, bottom - top)), (left, top))
            boxes.append((f"p{number}.png", ("red", "green")[colour], left, top, right, bottom))
        save(whole, f"images/p{number}.png")
    return sorted(boxes, key=lambda box: PLACES.index(box[2:]))


def write_table(boxes, header="file,kind,xmin,ymin,xmax,ymax", path="boxes.csv"):
    return write(path, "\n".join([header, *(",".join(map(str, box)) for box in boxes)]))


def write_coco(boxes, width=80):
    names = list(dict.fromkeys(box[0] for box in boxes))
    annotations = [
        {"image_id": names.index(name), "category_id": len(kind), "bbox": [x, y, right - x, bottom - y]}
        for name, kind, x, y, right, bottom in boxes
    ]
    images = [{"id": at, "file_name": name, "width": width, "height": 60} for at, name in enumerate(names)]
    categories = [{"id": 3, "name": "red"}, {"id": 5, "name": "green"}]
    write("coco.json", json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def write_voc(boxes):
    shutil.copytree("images", "voc/JPEGImages")
    for name in {box[0] for box in boxes}:
        objects = "".join(
            f"<object><name>{kind}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax>"
            f"<ymax>{bottom}</ymax></bndbox><part><name>dot</name></part></object>"
            for own, kind, left, top, right, bottom in boxes
            if own == name
        )
        content = f"<annotation><filename>p0.png</filename><size><width>0</width></size>{objects}</annotation>"
        write(f"voc/Annotations/{Path(name).stem}.xml", content)


def prepared(**keys):
    data = CsvDataModule("boxes.csv", box_columns=["xmin", "ymin", "xmax", "ymax"], **keys)
    data.connect(ModelNeeds(Preprocess((20, 24))))
    return data.prepared


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with the pictures, their table, and a run."""
    with chdir(folder := tmp_path_factory.mktemp("boxes")):
        write_table(write_pictures())
        train(*TABLE, "data.box_margin=0.25", "trainer.max_epochs=3", report=True).rename("run")
    return folder


def test_the_three_formats_give_the_same_samples_and_no_picture_is_parted():
    boxes = write_pictures()
    write_table(boxes)
    write_coco(boxes)
    write_voc(boxes)
    table = read(*TABLE, "data.images=images")
    assert [table.truth[f"p1.png#{number}"] for number in (1, 2, 3)] == ["green", "red", "green"]
    assert table.counts == [48, 12, 0]
    assert len({(box_id.partition("#")[0], split) for box_id, split in table.splits.items()}) == 20
    for keys in (
        ["data=csv", "data.table=coco.json", "data.images=images"],
        ["data=folder", "data.root=voc"],
        ["data=csv", "data.table=voc/Annotations"],
    ):
        other = read(*keys, "data.boxes=true")
        assert {box_id.rpartition("/")[2]: label for box_id, label in other.truth.items()} == table.truth
        assert len({(box_id.partition("#")[0], split) for box_id, split in other.splits.items()}) == 20
        assert other.counts == table.counts


def test_a_voc_folder_keeps_its_own_split():
    def tested():
        return {Path(box_id).stem for box_id, split in read(*keys).splits.items() if split == "test"}

    write_voc(write_pictures())
    keys = ["data=folder", "data.root=voc", "data.boxes=true"]
    for lines in ("p3\r\np4\r\n", "p3.png\n\nJPEGImages\\p4.png"):
        write("voc/ImageSets/Main/test.txt", lines)
        assert tested() == {"p3", "p4"}
    write("voc/ImageSets/Main/test.txt", "q3\nq4")
    assert "no XML file of any such name" in refused(*keys)

    shutil.rmtree("voc/ImageSets")
    for folder in ("JPEGImages", "Annotations"):
        for file in list(Path("voc", folder).iterdir()):
            os.renames(file, file.parent / ("test" if file.stem == "p3" else "train") / file.name)
        assert tested() == {"p3"}
    for file in list(Path("voc").rglob("p3.*")):  # each split may count from 0
        file.rename(file.with_stem("p0"))
    assert tested() == {"p0"}


def test_a_width_and_a_height_show_resized_pictures_unless_they_are_those_of_the_box():
    boxes, header = write_pictures(6), "file,class,xmin,ymin,xmax,ymax,width,height"
    for size_of in (lambda x, y, r, b: (80, 60), lambda x, y, r, b: (r - x, b - y)):
        write_table([(*box, *size_of(*box[2:])) for box in boxes], header)
        assert sum(read(*TABLE).counts) == 18
    write_table([(*box[:2], *(corner // 2 for corner in box[2:]), 40, 30) for box in boxes], header)
    assert "drawn on a picture of 40×30" in refused(*TABLE)


def test_percents_are_not_taken_for_pixels():
    boxes = write_pictures(6)
    write_table([(*box[:2], *(corner * 1.25 for corner in box[2:])) for box in boxes])
    for file in Path("images").iterdir():
        Image.open(file).resize((320, 240)).save(file)
    assert "seem to be percents" in refused(*TABLE)


def test_a_group_column_cannot_part_a_picture():
    write_table([(*box, at) for at, box in enumerate(write_pictures())], "file,kind,xmin,ymin,xmax,ymax,track")
    splits = read(*TABLE, "data.group_column=track").splits
    assert len({(box_id.partition("#")[0], split) for box_id, split in splits.items()}) == 20


@pytest.mark.parametrize("cache", ["disk", "memory"])
def test_a_box_is_cut_from_the_upright_picture_which_is_decoded_once(cache, monkeypatch):
    write_table(write_pictures())
    upright, exif = Image.open("images/p0.png").copy(), Image.Exif()
    exif[274] = 6
    save(upright.transpose(Image.Transpose.ROTATE_90), "images/p0.png", exif=exif)
    decoded, on_white = [], reader.on_white
    monkeypatch.setattr(reader, "on_white", lambda *given: decoded.append(1) or on_white(*given))
    data = prepared(box_margin=0, cache=cache, can_flip=False, val_fraction=0)
    assert len(decoded) == 20
    sources = {sample.id: sample.source for sample in data.samples}
    assert (reader.read_image(sources["p0.png#1"]).pixels == np.asarray(upright.crop(PLACES[0]))).all()


def test_a_margin_stops_at_the_edge_and_a_moved_box_is_not_taken_from_the_cache():
    write_table(boxes := write_pictures())
    first = prepared(box_margin=0.25)
    assert reader.read_image(first.samples[0].source).pixels.shape == (30, 34, 3)
    write_table([(*boxes[0][:2], 5, 6, 29, 26), *boxes[1:]])
    assert prepared(box_margin=0.25).digest != first.digest


@pytest.mark.parametrize(
    ("change", "header", "message"),
    [
        (lambda x, y, r, b: (x / 80, y / 60, r / 80, b / 60), "xmin,ymin,xmax,ymax", "fractions"),
        (lambda x, y, r, b: (x, y, r - x, b - y), "xmin,ymin,xmax,ymax", "x, y, width and height"),
        (lambda x, y, r, b: (1, 1, 20, 20), "x,y,width,height", "x, y, width and height"),
        (lambda x, y, r, b: (x, r, y, b), "xmin,xmax,ymin,ymax", "Name the columns as xmin, ymin, xmax, ymax"),
        (lambda x, y, r, b: (2 * x, 2 * y, 2 * r, 2 * b), "xmin,ymin,xmax,ymax", "do not fit their pictures"),
    ],
)
def test_other_coordinates_are_refused_even_where_bad_rows_are_skipped(change, header, message):
    write_table([(*box[:2], *change(*box[2:])) for box in write_pictures(6)], f"file,kind,{header}")
    keys = [*TABLE[:2], f"data.box_columns=[{header}]", "data.on_bad_image=skip"]
    assert message in refused(*keys)


def test_a_bad_box_is_named_and_keeps_its_number():
    boxes = write_pictures()
    write_table(
        [("p0.png", "red", 5, 5, 5, 9), ("p1.png", "red", 70, 5, 99, 9), ("p2.png", "red", 1, "", 9, 9), *boxes]
    )
    message = refused(*TABLE)
    assert "row 2: 'p0.png#1': the box 5,5,5,9 is empty" in message
    assert "reaches outside its picture, which is 80×60" in message
    assert "is no number" in message
    assert read(*TABLE, "data.on_bad_image=skip").truth["p0.png#2"] == "red"
    write_coco(boxes, width=160)
    assert "drawn on a picture of 160×60" in refused("data=csv", "data.table=coco.json", "data.boxes=true")


def test_boxes_that_are_not_declared_get_their_key():
    write_table(boxes := write_pictures(6))
    write_coco(boxes)
    write_voc(boxes)
    assert CORNERS in refused(*TABLE[:2])
    assert CORNERS in (message := refused(*TABLE[:2], "data.images=images", "data.label_column=kind"))
    assert "multilabel" not in message
    assert "data.boxes=true" in refused("data=folder", "data.root=voc")
    assert "data.boxes=true" in read("data=csv", "data.table=coco.json", "data.images=images").log


def test_predict_and_the_script_give_a_table_back_with_the_answers_of_the_run(project):
    run, images = project / "run", project / "images"
    assert metrics(run)["val"]["accuracy"] == 1
    assert rows(run / "predictions/val.csv")[0].items() >= {"xmin": "4", "ymax": "26"}.items()
    assert "The report failed" not in (run / "log.txt").read_text("utf-8")
    detected = [(*row.values(), 0.5) for row in rows(project / "boxes.csv")]
    detected += [("p0.png", "red", 9, 9, 9, 9, 0.1), ("gone.png", "red", 1, 1, 9, 9, 0.1)]
    write_table(detected, "file,label,x1,y1,x2,y2,confidence", "found.csv")
    cli("predict", f"checkpoint={run}", "input=found.csv", f"images={images}", "probabilities=true", status=2)
    found = rows("predictions.csv")
    assert list(found[0])[:9] == "image_id file given_label x1 y1 x2 y2 given_confidence label".split()  # noqa: SIM905
    assert [row["file"] for row in found] == [box[0] for box in detected]
    assert [row["label"] for row in found[-2:]] == ["", ""]
    for box_id, share in column(run / "predictions/val.csv", "p_red").items():
        assert float(column("predictions.csv", "p_red")[box_id]) == pytest.approx(float(share), abs=1e-4)

    cli("export", f"checkpoint={run}", "format=python")
    words = ["shipped/predict.py", "found.csv", "--images", images, "--output", "script.csv"]
    assert subprocess.run([sys.executable, *words]).returncode == 2
    for ours, theirs in zip(found, rows("script.csv"), strict=True):
        assert list(ours.items())[:9] == list(theirs.items())[:9]
        assert float(ours["p_red"] or 0) == pytest.approx(float(theirs["p_red"] or 0), abs=0.005)

    write("plain.csv", "file\np0.png")
    refusal = cli("predict", f"checkpoint={run}", "input=plain.csv", f"images={images}", status=2)
    assert "box_columns=null" in refusal


def test_evaluate_cuts_with_the_margin_of_the_model(project):
    cli("evaluate", f"checkpoint={project}/run", "data=csv", f"data.table={project}/boxes.csv", "run_dir=scored")
    assert metrics("scored")["test"]["left_out"] == 48
    scored, trained = (
        column("scored/predictions/test.csv", "p_red"),
        column(project / "run/predictions/val.csv", "p_red"),
    )
    assert {name: float(share) for name, share in scored.items()} == pytest.approx(
        {name: float(share) for name, share in trained.items()}, abs=1e-4
    )


def test_crossval_deals_whole_pictures(project, jobs_in_process):
    run = train("data=csv", f"data.table={project}/boxes.csv", CORNERS, "data.folds=2", command="crossval")
    assert len({(box_id.partition("#")[0], fold) for box_id, fold in column(run / "folds.csv", "fold").items()}) == 20
    assert len(column(run / "predictions/oof.csv", "xmax")) == 60


def test_auto_cuts_the_boxes_for_each_candidate(project, jobs_in_process, blank_plots):
    cli("auto", "data=csv", f"data.table={project}/boxes.csv", CORNERS, *tiny(head=HEAD, linear=LINEAR), "~report")
    assert metrics("run")["val"]["accuracy"] > 0.95
    cli("predict", "checkpoint=run", f"input={project}/boxes.csv")
    assert column("predictions.csv", "label") == column("predictions.csv", "kind")
