"""`predict sort_into=`."""

import zipfile
from pathlib import Path

import pytest
from helpers import cli, column, loose_images, write

from imgcls.data.samples import Sample
from imgcls.inference.sorting import Sorter, folder_names
from imgcls.spec import DataSpec
from imgcls.system.files import partial_path
from imgcls.tasks.targets import Tasks


def files_in(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()
    }


def test_two_cards_are_copied_and_a_second_run_adds_only_what_is_missing(trained):
    loose_images(".", ["a/1.png", "b/1.png", "b/day/2.png"])
    write("b/cut.jpg", "no picture")
    originals = files_in(".")
    words = ["predict", f"checkpoint={trained}", "sort_into=sorted", "data.on_bad_image=skip"]
    cli(*words, "input=[a,b]")
    labels = column("predictions.csv", "label")
    expected = {f"{labels[name] or '_unreadable'}/{name}": content for name, content in originals.items()}
    assert files_in("sorted") == expected

    lost, edited = (Path("sorted", labels[name], name) for name in ("a/1.png", "b/1.png"))
    lost.rename(partial_path(lost))  # as a kill leaves it
    edited.write_bytes(b"mine")
    expected |= {f"{labels['b/1.png']}/b/1.png": b"mine", f"{labels['b/1.png']}/b/1 (2).png": originals["b/1.png"]}
    for source in ("[a,b]", "."):
        cli(*words, f"input={source}")
        assert files_in("sorted") == expected
    assert originals.items() <= files_in(".").items()
    assert "holds the images to sort" in cli(*words, "input=sorted", status=2)
    cli(*words[:2], "input=a", "sort_into=strict", "min_confidence=1")
    assert list(files_in("strict")) == ["_unsure/1.png"]


@pytest.mark.parametrize("name", ["..", "../../up", "/root", "C:\\x", "nul", "_unsure", "é" * 300])
def test_no_name_leads_out_of_the_folder_or_into_anothers(name, tmp_path):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("a/1.png", "picture")
    tags = DataSpec("multilabel", (name, "cat", "Cat"))
    sorter = Sorter(tmp_path / "a/b/sorted", tmp_path / "in.zip", Tasks(DataSpec("", (), targets={"..": tags})), {})
    sample = Sample("", str(tmp_path / "in.zip/a/1.png"), ())
    sorter.add([[sample]], {"..": [f"{name} cat Cat"], ".._confidence": [1]})
    copies = [Path(each).parts for each in files_in(tmp_path) if each != "in.zip"]
    assert {(*parts[:4], *parts[5:]) for parts in copies} == {("a", "b", "sorted", "%2E%2E", "a", "1.png")}
    assert len({parts[4].lower() for parts in copies} - {"_unsure"}) == 3
    assert folder_names(["t-shirt", "猫 1.5"]) == {"t-shirt": "t-shirt", "猫 1.5": "猫 1.5"}
