import random
from pathlib import Path

import pytest
from helpers import (
    cli,
    column,
    loose_images,
    metrics,
    picture,
    read,
    refused,
    rows,
    save,
    train,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from imgcls import spec
from imgcls.data.editing import edits
from imgcls.tables import reader as table_reader
from imgcls.tables import writer as table_writer

pytestmark = pytest.mark.usefixtures("blank_plots")

TABLE = ["data=csv", "data.table=train.csv", "data.images=images"]
IDS = [f"a{number}" for number in range(10)]
CLEAN = [["image_id", "label"], *([f"{name}.jpg", ["cat", "dog"][at % 2]] for at, name in enumerate(IDS))]
TRUTH = dict(CLEAN[1:])


@pytest.fixture(autouse=True)
def images(own_folder):
    loose_images("images", [f"{name}.jpg" for name in IDS])


def text(table, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in table)


def with_labels(labels, header="image_id,label", ids=IDS):
    write("train.csv", text([[header], *([name, labels[at % len(labels)]] for at, name in enumerate(ids))]))


def truth(*keys):
    return read(*TABLE, *keys).truth


SAVED_FORMS = {
    "semicolons": text(CLEAN, ";").encode(),
    "tabs": text(CLEAN, "\t").encode(),
    "mark and CRLF": text(CLEAN, end="\r\n").encode("utf-8-sig"),
    "spaces": text(CLEAN, " , ", " \n").encode(),
    "header case": text([["Image_ID", "LABEL"], *CLEAN[1:]]).encode(),
    "empty rows": text([*CLEAN[:3], [""], ["", ""], *CLEAN[3:], [""]]).encode(),
    "title": text([["Labels of March", ""], [""], *CLEAN]).encode(),
    "pandas index": text([["", *CLEAN[0]], *([str(at), *row] for at, row in enumerate(CLEAN[1:]))]).encode(),
    "pandas index twice": text(
        [["Unnamed: 0", *CLEAN[0]], *([str(n), *row] for n, row in enumerate(CLEAN[1:]))]
    ).encode(),
    "Excel's Unicode text": text(CLEAN, "\t", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(form, trained):
    Path("train.csv").write_bytes(SAVED_FORMS[form])
    assert truth() == TRUTH
    cli("predict", f"checkpoint={trained}", "input=train.csv", "images=images")
    assert list(column("predictions.csv", "label")) == list(TRUTH)
    cli("evaluate", f"checkpoint={trained}", *TABLE, "run_dir=scored")
    assert column("scored/predictions/test.csv", "truth") == TRUTH
    assert "Nothing is wrong" in cli("check", *TABLE, "data.image_size=8")


def test_workbook():
    book = Workbook()
    for row in CLEAN:
        book.active.append(row)
    book.save("train.xlsx")
    assert read("data=csv", "data.table=train.xlsx", "data.images=images").truth == TRUTH


@pytest.mark.parametrize(("encoding", "name"), [("gbk", "小狗"), ("windows-1252", "bébé")])
def test_other_encodings_are_refused_until_named(encoding, name):
    write("train.csv", text(CLEAN).replace("cat", name), encoding)
    assert "data.encoding" in refused(*TABLE)
    assert set(truth(f"data.encoding={encoding}").values()) == {name, "dog"}


def test_ids_and_classes_stay_as_typed():
    ids = ["007", "0709652336e2", "sub/x", "sub\\y", "1.50", "7"]
    loose_images("images", [name.replace("\\", "/") + ".png" for name in ids])
    with_labels(["None", "NA", "01"], "id,breed", ids)
    assert truth("data.classes_as_typed=true") == dict(zip(ids, ["None", "NA", "01"] * 2, strict=True))


@pytest.mark.parametrize(
    ("header", "labels", "keys", "task", "classes", "first"),
    [
        ("id,label", ["3", "9", "7"], [], "multiclass", ["3", "7", "9"], "3"),
        ("id,x,y", ["0,1", "1,0"], [], "multiclass", ["x", "y"], "y"),
        ("id,x,y", ["1,1", "1,0", "0,0"], [], "multilabel", ["x", "y"], "x y"),
        ("id,x x,y", ["1,1", "1,0", "0,0"], [], "multilabel", ["x x", "y"], "x x|y"),
        ("id,labels", ["rust scab", "", "scab"], ["data.task=multilabel"], "multilabel", ["rust", "scab"], "rust scab"),
        ("id,breed", ["golden retriever", "pug"], [], "multiclass", ["golden retriever", "pug"], "golden retriever"),
        ("id,label", ["no", "yes"], ["data.task=binary"], "binary", ["no", "yes"], "no"),
        ("id,weight", ["1000.5", "1200.25"], [], "regression", [], "1000.5"),
    ],
)
def test_the_task_follows_from_the_labels(header, labels, keys, task, classes, first):
    with_labels(labels, header)
    seen = read(*TABLE, *keys)
    assert (seen.task, seen.classes, seen.truth["a0"], len(seen.truth)) == (task, classes, first, 10)


def test_regression_is_in_the_users_units():
    with_labels(["1000.5", "1200.25"])
    run = train(*TABLE, "trainer.max_epochs=15", "augment=none")
    scored = rows(run / "predictions/val.csv")
    assert list(scored[0]) == ["image_id", "truth", "label"]
    errors = [abs(float(row["truth"]) - float(row["label"])) for row in scored]
    assert metrics(run)["val"]["mae"] == pytest.approx(sum(errors) / len(errors), abs=1e-3)
    assert max(errors) < 60


def test_unclear_label_column_is_refused():
    with_labels(["cat,3", "dog,4"], "id,animal,age")
    assert all(word in refused(*TABLE) for word in ("animal", "age", "data.label_column"))
    assert truth("data.label_column=animal")["a1"] == "dog"


@pytest.mark.parametrize("suffix", [".jpg", ""])
def test_missing_header_never_loses_a_row(suffix):
    write("train.csv", text(CLEAN[1:]).replace(".jpg", suffix))
    assert truth() == {name.replace(".jpg", suffix): label for name, label in TRUTH.items()}


def test_bad_rows_are_all_listed_or_skipped():
    save(picture(5), "images/a2.png")
    write("train.csv", text([*CLEAN, ["gone", "cat"]]).replace("a0.jpg,cat", "a0.jpg,").replace("a2.jpg", "a2"))
    assert all(f"row {number}:" in refused(*TABLE) for number in (2, 4, 12))
    run = train(*TABLE, "data.on_bad_image=skip")
    assert set(column(run / "skipped.csv", "reason")) == {"a0.jpg", "a2", "gone"}
    assert len(rows(run / "split.csv")) == 8


def test_repeated_id():
    write("train.csv", text([*CLEAN, CLEAN[1]]))
    seen = read(*TABLE)
    assert "used once" in seen.log
    assert len(seen.splits) == 10
    write("train.csv", text([*CLEAN, ["a0.jpg", "dog"]]))
    assert "row 12" in refused(*TABLE, "data.on_bad_image=skip")


def test_two_spellings_of_a_class_are_refused_until_the_user_decides():
    with_labels(["Cat", "cat", "cat "])
    assert "'cat' and 'Cat'" in refused(*TABLE)
    assert read(*TABLE, "data.classes_as_typed=true").classes == ["Cat", "cat"]


def test_exclusion_list():
    write("train.csv", text(CLEAN))
    write("bad.txt", "a0\r\n\r\na1.jpg\r\nnobody\r\n", "utf-8-sig")
    seen = read(*TABLE, "data.exclude=bad.txt")
    assert set(seen.splits) == set(TRUTH) - {"a0.jpg", "a1.jpg"}
    assert "'nobody' matches no image" in seen.log


def test_formulas_and_markup_stay_text():
    ids = ["=1+1", "@x", "-a", "b", "c", "d"]
    loose_images("odd", [f"{name}.png" for name in ids])
    with_labels(["=SUM(A1)", "<script>alert(1)</script>"], ids=ids)
    source = ["data=csv", "data.table=train.csv", "data.images=odd"]
    run = train(*source, report=True)
    assert "<script>alert" not in (run / "report.html").read_text(encoding="utf-8")
    assert list(column(run / "split.csv", "split"))[:4] == ["'=1+1", "'@x", "'-a", "b"]
    predict = ["predict", f"checkpoint={run}", "input=train.csv", "images=odd"]
    assert "exact=true" in cli(*predict)
    assert table_reader.read_table(Path("predictions.csv")).column(0) == ids
    cli(*predict, "exact=true")
    assert list(column("predictions.csv", "label")) == ids


def test_groups_and_own_splits():
    extra = [
        ["patient", "part", "fold"],
        *([f"p{at // 2}", ["Training", "valid", "test"][at % 3], str(at // 4)] for at in range(10)),
    ]
    write("train.csv", text([row + more for row, more in zip(CLEAN, extra, strict=True)]))

    def splits(*keys):
        return list(read(*TABLE, *keys).splits.values())

    grouped = splits("data.group_column=patient", "data.split_column=null")
    assert grouped[::2] == grouped[1::2]
    assert splits("data.split_column=part", "data.group_column=null") == (["train", "val", "test"] * 4)[:10]
    assert splits("data.split_column=fold", "data.fold=2") == ["train"] * 8 + ["val"] * 2


def test_an_id_may_not_climb_out():
    save(picture(1), "secret.jpg")
    write("train.csv", text([*CLEAN, ["../secret.jpg", "cat"]]))
    assert "climbs out" in refused(*TABLE, "data.on_bad_image=skip")


@pytest.mark.parametrize(("module", "limit"), [(spec, "MAX_TABLE_BYTES"), (edits, "MAX_CLASSES")])
def test_limits(monkeypatch, module, limit):
    write("train.csv", text(CLEAN))
    monkeypatch.setattr(module, limit, 1)
    assert "over the limit" in refused(*TABLE)


def test_open_quote_does_not_swallow_rows():
    write("train.csv", text(CLEAN).replace("a3.jpg,dog", 'a3.jpg,"dog'))
    assert "quote" in refused(*TABLE)


cells = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from("=+-@'\",;\t\n\r"), min_size=1)


def test_any_text_survives_a_written_table():
    @given(st.lists(st.tuples(cells, cells), min_size=1))
    def check(pairs):
        table_writer.write_table(Path("t.csv"), ["image_id", "label"], pairs)
        assert [tuple(row.values()) for row in table_writer.read_written_table(Path("t.csv"))] == pairs

    check()


@pytest.mark.parametrize("seed", range(3))
def test_any_id_and_class_survive_from_table_to_checkpoint_to_prediction(seed):
    draws = random.Random(seed)
    names = ["".join(draws.choices("=+-@'\",;<&$%{0.1e 猫é", k=5)).strip(" .") + letter for letter in "abcdefghijkl"]
    ids, classes = names[:9], names[9:]
    loose_images("odd", [f"{name}.png" for name in ids])
    table_writer.write_table(Path("train.csv"), ["id", "label"], zip(ids, classes * 3, strict=True))
    run = train("data=csv", "data.table=train.csv", "data.images=odd")
    cli(
        "predict",
        f"checkpoint={run}/checkpoints/best.ckpt",
        "input=train.csv",
        "images=odd",
        "probabilities=true",
        "exact=true",
    )
    predicted = rows("predictions.csv")
    assert [row["image_id"] for row in predicted] == ids
    assert (
        {name[2:] for name in predicted[0] if name.startswith("p_")}
        == set(classes)
        >= {row["label"] for row in predicted}
    )


def test_a_split_column_of_two_numbers_needs_its_fold():
    with_labels(["cat,0", "dog,0", "cat,0", "dog,1", "cat,1"], "image_id,label,half")
    assert "data.fold=1" in refused(*TABLE, "data.split_column=half")
    assert metrics(train(*TABLE, "data.split_column=half", "data.fold=1"))["val"]["count"] == 4


def test_multilabel_needs_two_classes():
    with_labels(["rust", ""])
    assert "two classes" in refused(*TABLE, "data.task=multilabel", "data.label_column=label")


def test_an_extra_table_of_pseudo_labels_trains():
    write("train.csv", text(CLEAN[:9]))
    write("pseudo.csv", text([CLEAN[0], *CLEAN[9:]]))
    splits = read(*TABLE, "data.extra=pseudo.csv").splits
    assert (len(splits), splits["a8.jpg"], splits["a9.jpg"]) == (10, "train", "train")


def test_checks_exclusions_keep_earlier_ones_and_suit_any_encoding():
    write("train.csv", text([*CLEAN, ["没有.jpg", "cat"]]), "gbk")
    write("mine.txt", "a0")
    keys = [*TABLE, "data.encoding=gbk"]
    cli("check", *keys, "data.exclude=mine.txt", "run_dir=checked", status=2)
    seen = read(*keys, "data.exclude=checked/exclude.txt")
    assert seen.splits.keys() == TRUTH.keys() - {"a0.jpg"}


def test_evaluate_misses_no_column_and_no_row():
    with_labels(["1,1,0,train", "0,1,1,train", "1,0,1,val"], "image_id,a,b,c,part")
    keys = [*TABLE, "data.split_column=part"]
    words = ["evaluate", f"checkpoint={train(*keys)}", *keys]
    assert "no column for c" in cli(*words, "data.label_column=[a,b]", status=2)
    write("train.csv", Path("train.csv").read_text().replace("val", "vaal", 1))
    assert "'vaal'" in cli(*words, status=2)
