"""Tables as tools export them: lists in cells, foreign paths, lists with no header, JSON and Parquet."""

import json
from pathlib import Path

import pandas
import pytest
from helpers import cli, column, forgetful, log_of, loose_images, metrics, refused, rows, train, write
from layouts import write_rows

from imgcls import CsvDataModule
from imgcls.errors import UserError

TABLE = ["data=csv", "data.table=train.csv"]
FILES = [f"{number}.jpg" for number in range(6)]
SETS = [("rust",), ("leaf spot", "rust"), ("scab",), ("leaf spot",), (), ("rust", "scab")]


@pytest.fixture(autouse=True)
def images(own_folder):
    loose_images("images", FILES)


def listed(table="train.csv", **keys):
    """The task, and each row's file with its labels or the kind of its fault."""
    listing = CsvDataModule(table, **keys).make_listing()
    return listing.task, [
        (Path(each.path).name, each.fault.kind if each.fault else each.labels) for each in listing.samples
    ]


def with_cells(cells, ids=FILES):
    write_rows("train.csv", [["image", "labels"], *zip(ids, cells, strict=True)])


@pytest.mark.parametrize(
    "spell",
    [
        lambda names: str(list(names)),
        str,
        lambda names: str(set(names)),
        json.dumps,
        lambda names: f"[{' '.join(map(repr, names))}]",
        lambda names: f"[{', '.join(names)}]",
        lambda names: f"[{', '.join(f'np.str_({name!r})' for name in names)}]",
        lambda names: names[0] if len(names) == 1 else json.dumps({"choices": names}),
        lambda names: str({"choices": list(names)}),
        lambda names: json.dumps({"labels": names}),
        lambda names: f"[{', '.join(f'u{name!r}' for name in names)}]",
        lambda names: f"array({list(names)}, dtype=object)",
        lambda names: f"c({', '.join(map(json.dumps, names))})",
        lambda names: "{" + ",".join(names) + "}",
    ],
)
def test_a_list_in_a_cell_is_multilabel(spell):
    with_cells(map(spell, SETS))
    assert listed() == listed(task="multilabel") == ("multilabel", list(zip(FILES, SETS, strict=True)))


@pytest.mark.parametrize(
    ("cells", "task", "labels"),
    [
        (["['cat']", '["dog"]'], "multiclass", [("cat",), ("dog",)]),
        (["[1, 12]", "[3 12]"], "multilabel", [("1", "12"), ("12", "3")]),
        (["[other]", "dog (wet)"], "multiclass", [("[other]",), ("dog (wet)",)]),
        (["""["it's", 'a, b']""", "['cut', 'sh"], "multilabel", [("a, b", "it's"), "bad_label"]),
        (['{"choices": ["a", "b"]}', '{"rating": 3}'], "multilabel", [("a", "b"), "bad_label"]),
    ],
)
def test_other_cells_with_brackets(cells, task, labels):
    with_cells(cells, FILES[:2])
    assert listed() == (task, list(zip(FILES, labels, strict=False)))


@pytest.mark.parametrize("cells", [["[0, 1, 0]", "[1, 0, 0, 0]"], ["[0.2, 0.8]", "[1, 0]"], ["0,1,1", "1,0,0"]])
def test_a_vector_in_a_cell_is_refused(cells):
    with_cells(cells * 3)
    with pytest.raises(UserError, match="a number for each class"):
        listed(task="multilabel")


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["a|b", "a|c"], "data.task=multilabel"),
        (["a, b", "b, c"], "data.task=multilabel"),
        (["cat", "cat."], "data.merge_classes"),
        (["-1", "0", "1"], "data.uncertain"),
    ],
)
def test_classes_that_may_mean_something_else_get_a_warning(cells, warning):
    with_cells((cells * 3)[:6])
    (finding,) = CsvDataModule("train.csv").make_listing().findings
    assert warning in finding.detail


def test_two_encodings_of_an_accent_are_one_class():
    with_cells(["caf\xe9", "cafe\u0301", "bar"] * 2)
    assert {labels for _, labels in listed()[1]} == {("caf\xe9",), ("bar",)}


def test_lists_and_ids_with_a_point_reach_the_run():
    with_cells([str(list(names)) for names in SETS], [f"{number}.0" for number in range(6)])
    run = train(*TABLE, "data.val_fraction=0")
    assert (metrics(run)["task"], metrics(run)["classes"]) == ("multilabel", ["leaf spot", "rust", "scab"])
    assert list(column(run / "split.csv", "split")) == [f"{number}.0" for number in range(6)]


@pytest.mark.parametrize("cells", [("1,0", "0,1"), ("0.2,0.8", "0.9,0.1")])
def test_a_stray_cell_among_class_columns_is_named(cells):
    write("train.csv", "image,a,b\n0.jpg,n/a,1\n" + "".join(f"{at}.jpg,{cells[at % 2]}\n" for at in range(1, 6)))
    with pytest.raises(UserError, match="row 2 has 'n/a' under a"):
        listed()


def test_a_row_for_each_label():
    pairs = [(file, name) for file, names in zip(FILES, SETS, strict=True) for name in names]
    write_rows("train.csv", [["image", "label"], *pairs])
    assert "data.task=multilabel" in refused(*TABLE)
    assert listed(task="multilabel")[1] == [pair for pair in zip(FILES, SETS, strict=True) if pair[1]]
    run = train(*TABLE, "data.task=multilabel", "data.val_fraction=0")
    assert "used once" not in log_of(run)
    write("other.csv", "image,label\n1.jpg,leaf spot\n2.jpg,scab\n")
    cli("evaluate", f"checkpoint={forgetful(run)}", "data=csv", "data.table=other.csv", "run_dir=scored")
    assert column("scored/predictions/test.csv", "truth") == {"1.jpg": "leaf spot", "2.jpg": "scab"}

    write("train.csv", "image,label\n0.jpg,rust\n1.jpg,scab\n2.jpg,rust scab\n0.jpg,scab\n")
    assert "Keep one of the rows" in refused(*TABLE, "data.task=multilabel")
    write("train.csv", 'image,label\n0.jpg,"tench, Tinca"\n0.jpg,weed\n')
    assert listed(task="multilabel")[1] == [("0.jpg", ("tench, Tinca", "weed"))]


@pytest.mark.parametrize(
    "spelling",
    [
        "/data/upload/3/{}.jpg",
        "/data/upload/3/0a1b2c3d-{}.jpg",
        "/data/local-files/?d=my%20set/images%2F{}.jpg",
        "https://example.com/b/{}.jpg?token=a/b",
        "C:\\Users\\me\\images\\{}.JPG",
        "../input/set/images/{}",
        "images/{}.jpg",
        "{}.0",
        "{}.0.jpg",
    ],
)
@pytest.mark.parametrize("folder", [None, "images"])
def test_ids_from_elsewhere_find_their_files(spelling, folder):
    with_cells("ababab", [spelling.format(number) for number in range(6)])
    assert [file for file, _ in listed(images=folder)[1]] == FILES


def test_the_end_of_a_path_never_finds_another_image():
    loose_images("set", ["cat/1.jpg", "dog/1.jpg", "dog/2.jpg", "dog/3.jpg", "train/4.jpg"])
    ids = ["x/cat/1.jpg", "x/cat/2.jpg", "x/owl/1.jpg", "x/owl/3.jpg", "dog/3.jpg", "x/test/4.jpg"]
    with_cells("ababab", ids)
    read = [labels for _, labels in listed(images="set")[1]]
    assert read == [("a",), "missing", "missing", "missing", ("a",), "missing"]
    with_cells("ab", ["x/dog/3.jpg", "x/owl/3.jpg"])
    assert listed(images="set")[1] == [("3.jpg", ("a",)), ("", "missing")]


@pytest.mark.parametrize(
    "line",
    ["./images/{} {}", "images/{}\t{}", "{},{}", "{} , {}", "  {}    {} ", "{1} {0}", "{};{}", "{}|{}", '"{}" {}'],
)
@pytest.mark.parametrize("labels", [("0", "1"), ("golden retriever", "pug")])
@pytest.mark.parametrize("above", ["", "# made in March\n\n"])
def test_a_list_with_no_header_loses_no_row(line, labels, above):
    loose_images("images", ["my photo.jpg"])
    expected = [(file, (labels[at % 2],)) for at, file in enumerate([*FILES, "my photo.jpg"])]
    write("list.txt", above + "".join(line.format(file, label) + "\n" for file, (label,) in expected))
    assert listed("list.txt")[1] == expected


@pytest.mark.parametrize("first", ["gone.jpg a", "gone a", "gone,a", "77,a"])
def test_a_first_row_whose_file_is_missing_is_no_header(first):
    write("list.txt", first + "\n" + "".join(f"{at}{first[-2]}{'ab'[at % 2]}\n" for at in range(6)))
    assert listed("list.txt")[1][0] == ("", "missing")


def test_a_list_with_a_header_or_with_more_columns():
    write("list.txt", "path label\n" + "".join(f"{file} {at % 2}\n" for at, file in enumerate(FILES)))
    assert len(listed("list.txt")[1]) == 6
    write("list.txt", "".join(f"{file} {at % 2} {at // 3}\n" for at, file in enumerate(FILES)))
    with pytest.raises(UserError, match=r"data\.label_column=NUMBER"):
        listed("list.txt")
    run = train("data=csv", "data.table=list.txt", "data.label_column=3")
    cli("predict", f"checkpoint={run}", "input=list.txt")
    assert list(column("predictions.csv", "label")) == FILES
    assert listed("list.txt", label_column=3)[1][2:4] == [("2.jpg", ("0",)), ("3.jpg", ("1",))]
    assert "needs a header" in cli("predict", f"checkpoint={run}", "input=images", "like=list.txt", status=2)


def test_a_spaced_list_with_lists_or_with_a_header_that_skips_the_ids():
    write("list.txt", "0.jpg ['a', 'b']\n1.jpg ['b', 'c']\n")
    assert listed("list.txt")[1] == [("0.jpg", ("a", "b")), ("1.jpg", ("b", "c"))]
    write("list.txt", "2\nBald Young\n0.jpg  -1  1\n1.jpg   1  1\n")
    assert listed("list.txt", uncertain=0)[1] == [("0.jpg", ("Young",)), ("1.jpg", ("Bald", "Young"))]


def test_json_that_is_no_list_of_images_says_why():
    line = '{"image": "0.jpg", "label": "a"}'
    write("rows.jsonl", f"{line}\r{line.replace('0', '1')}\r")
    assert len(listed("rows.jsonl")[1]) == 2
    for text, cause in {f"{line}\n# note\n": "line 2 is '# note'", '{"0.jpg": "a"}': "one JSON object"}.items():
        with pytest.raises(UserError, match=cause):
            listed(write("rows.jsonl", text))


SAVERS = {
    "metadata.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "records.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    "train.parquet": lambda frame, path: frame.set_axis([9, 3, 4, 1, 0, 7]).to_parquet(path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_json_and_parquet(name):
    pytest.importorskip("pyarrow")
    frame = pandas.DataFrame({"file_name": FILES, "label": ["007", "None"] * 3})
    SAVERS[name](frame, name)
    assert metrics(train("data=csv", f"data.table={name}"))["classes"] == ["007", "None"]
    SAVERS[name](frame.assign(label=[list(names) for names in SETS]), name)
    assert listed(name) == ("multilabel", list(zip(FILES, SETS, strict=True)))
    SAVERS[name](frame.assign(label=pandas.array([1, 2, None] * 2, "Int64")), name)
    assert [labels for _, labels in listed(name)[1][:3]] == [("1",), ("2",), "empty_label"]
    Path(name).write_bytes(Path(name).read_bytes()[:-9])
    assert name in refused("data=csv", f"data.table={name}")


@pytest.mark.parametrize("keys", [["data.split_column=part"], []])
@pytest.mark.parametrize(("header", "cells"), [("label", ["0", "1", "-1"]), ("a,b", ["1,0", "0,1", "-1,-1"])])
def test_a_test_split_of_minus_one_is_unlabelled(keys, header, cells):
    lines = [f"{file},{cells[at % 2]},train" if at < 4 else f"{file},{cells[2]},test" for at, file in enumerate(FILES)]
    write("train.csv", "\n".join([f"image,{header},part", *lines]))
    run = train(*TABLE, *keys, "data.val_fraction=0.5", f"data.label_column=[{header}]")
    assert (len(metrics(run)["classes"]), "test" in metrics(run), len(rows(run / "split.csv"))) == (2, False, 4)
    assert "2 test rows have no labels" in log_of(run)


def test_minus_one_among_flags_is_refused_until_it_is_explained():
    write("train.csv", "image,a,b\n0.jpg,1.0,\n1.jpg,-1.0,1.0\n2.jpg,0.0,1.0\n3.jpg,1.0,1.0\n")
    message = refused(*TABLE, "data.on_bad_image=skip")
    assert all(word in message for word in ("row 3 has -1.0 under a", "data.uncertain"))
    assert [listed(uncertain=value)[1][1][1] for value in (0, 1)] == [("b",), ("a", "b")]
    assert listed(label_column="a", uncertain="ignore")[1] == [("0.jpg", ("1",)), ("2.jpg", ("0",)), ("3.jpg", ("1",))]


@pytest.mark.parametrize("keys", [[], ["probabilities=true"]])
def test_rows_that_predict_left_empty_are_passed_over(trained, data, keys):
    words = ["predict", f"checkpoint={trained}", "input=images"]
    cli(*words, "probabilities=true")
    least = sorted(map(float, column("predictions.csv", "confidence").values()))[2]
    cli(*words, *keys, f"min_confidence={least - 1e-7}")
    run = train(*data, "data.extra=predictions.csv")
    assert "2 rows of predictions.csv have no label" in log_of(run)
    assert len(column(run / "split.csv", "split").keys() & set(FILES)) == 4
