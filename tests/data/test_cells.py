"""One reader decides what a cell is, for labels, targets, input columns and groups."""

import math
import unicodedata

import pytest
from helpers import class_folders, cli, loose_images, metrics, train, write
from hypothesis import given
from hypothesis import strategies as st

import imgcls
from imgcls import CsvDataModule, FolderDataModule
from imgcls.errors import UserError
from imgcls.spec import DataSpec, Preprocess
from imgcls.tables.cells import as_numbers
from imgcls.tasks.input_columns import UNKNOWN, encode_columns
from imgcls.tasks.interface import ModelNeeds

COUNT = 18


def table(**columns):
    """Each column repeats its cells."""
    loose_images("images", [f"{at}.png" for at in range(COUNT)])
    cells = ([f"{at}.png", "ab"[at % 2], *(own[at % len(own)] for own in columns.values())] for at in range(COUNT))
    write("t.csv", "\n".join(map(";".join, [["image", "label", *columns], *cells])))


def prepared(**keys):
    data = CsvDataModule("t.csv", "images", **{"val_fraction": 0, "can_flip": False} | keys)
    data.connect(ModelNeeds(Preprocess((8, 8))))
    return data.prepared


def column_of(*cells, kind="auto", **keys):
    table(x=cells)
    return prepared(label_column="label", input_columns={"x": kind}, **keys).input_columns[0]


def read(column, *cells):
    return [None if math.isnan(value) else value for value in encode_columns([column], {"x": cells})[:, 0].tolist()]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ("3,5|12|1,250", "3.5|12|1.250"),
        ("0.5|1,250.5|1,250", "0.5|1250.5|1250"),
        ("1.250,5|1.250|−2", "1250.5|1250|-2"),
        ("1\u202f250,5|1'250|1,5E-03", "1250.5|1250|1.5E-03"),
        ("1.250|2.375", "1.250|2.375"),
        ("NA|unknown|#N/A|?|7", "||||7"),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert as_numbers(cells.split("|")) == numbers.split("|")


@pytest.mark.parametrize("cells", ["1,250|980", "1.250|980", "1,250|3,5|3.5", "12 kg|3", "1,2,3|4"])
def test_what_could_be_two_numbers_is_none(cells):
    assert as_numbers(cells.split("|"))[0] is None


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]), st.integers(1, 4))
def test_a_number_is_read_rightly_or_not_at_all(wholes, marks, decimals):
    values = [whole / 10**decimals for whole in wholes]
    cells = [f"{value:,.{decimals}f}".translate(str.maketrans(",.", marks)) for value in values]
    for value, number in zip(values, as_numbers(cells), strict=True):
        assert (number is None and decimals == 3) or float(number) == value


@pytest.mark.parametrize(
    ("cells", "kind", "mean"),
    [
        ("1,5|2,5|3,5", "number", 2.5),
        ("0.5|12.5|1,250", "number", 421),
        ("20|unknown|40", "number", 30),
        ("20|-999|40", "number", 30),
        ("1970-01-02|1970/01/04 00:00|", "date", 2),
        ("007|012|130", "category", 0),
        ("20-29|30-39|unknown", "category", 0),
        ("1st|2nd|3rd", "category", 0),
    ],
)
def test_the_kind_of_an_input_column(cells, kind, mean):
    column = column_of(*cells.split("|"))
    assert (column.kind, column.mean) == (kind, mean)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("045Y|050Y|061Y", "seems to hold numbers"),
        ("12 kg|14 kg|9 kg", "seems to hold numbers"),
        ("12|14|>100", "seems to hold numbers"),
        ("1,250|980|2,100", "could be 1250 or 1.250"),
        ("01/02/2024|03/02/2024|13/02/2024", "not a date such as 2024-12-31"),
    ],
)
def test_a_doubtful_column_is_refused_until_its_kind_is_declared(cells, message):
    with pytest.raises(UserError, match=message):
        column_of(*cells.split("|"))
    assert len(column_of(*cells.split("|"), kind="category").categories) == 3


def test_one_name_is_one_category():
    column = column_of("male", "Male", "male", "fémale", unicodedata.normalize("NFD", "FÉMALE"), "NA", "fémale")
    assert column.categories == ("fémale", "male")
    assert read(column, "MALE", "Fémale.", "NA", "other") == [1, 0, UNKNOWN, UNKNOWN]
    assert len(column_of("AA", "Aa", "aa", classes_as_typed=True).categories) == 3


def test_the_checkpoint_remembers_how_a_column_is_read():
    assert read(column_of("True", "False", "False"), "1", "0.0", "TRUE", "no") == [1, 0, 1, 0]
    assert read(column_of("1", "0", "0"), "True", "FALSE", "yes") == [1, 0, 1]
    assert read(column_of("01234", "20095", "80331", kind="category"), "1234", "20095.0") == [0, 1]
    assert read(column_of("1,5", "2,5", "3"), "1,250") == [1.25]
    assert read(column_of("1,000.5", "2", "3"), "1,250") == [1250]
    assert read(column_of("1", "2", "3"), "2,5", "-999", "NA") == [2.5, None, None]
    assert read(column_of("1", "2", "-1", missing_values=[-1]), "-1.0") == [None]
    with pytest.raises(UserError, match="could be"):
        read(column_of("1.5", "2", "3"), "1,250")


@pytest.mark.parametrize("gap", ["NA", "unknown", "-999", "-999.0"])
def test_a_gap_in_a_numeric_target(gap):
    table(x=["1.5", gap, "2.5"])
    data = prepared(targets=["label", "x"])
    assert data.tasks.spec.targets["x"].target_mean == 2
    assert (len(data.samples), data.targets[:, 1].isnan().sum()) == (COUNT, COUNT / 3)


def test_decimal_commas_in_a_target_are_read_where_they_can_be_no_lists():
    table(x=["3,5", "1,05", "2"])
    assert prepared(label_column="x").targets[:3].tolist() == pytest.approx([3.5, 1.05, 2])
    table(x=["3,5", "1,5", "2"])
    with pytest.raises(UserError, match="x:regression"):
        prepared(targets=["label", "x"])


def test_a_placeholder_can_be_kept_or_named():
    table(x=["1.5", "-999", "2.5"])
    assert len(prepared(label_column="x").samples) == 12
    assert len(prepared(label_column="x", missing_values=[]).samples) == COUNT
    table(x=["0", "-1", "1"])
    assert prepared(targets=["label", "x"], missing_values=-1).tasks["x"].classes == ("0", "1")


def test_advice_on_a_target_names_keys_that_work():
    table(x=["0", "-1", "1"])
    (advice,) = (each.detail for each in prepared(targets=["label", "x"]).inventory.findings if each.kind == "task")
    assert advice.endswith("set data.drop_classes=[x:-1].")
    followed = prepared(targets=["label", "x"], drop_classes=["x:-1"])
    assert (followed.tasks["x"].classes, followed.inventory.findings) == (("0", "1"), [])


def test_one_subject_is_one_group():
    table(who=["P1", "p1", "7", "7.0", "NA", "NA"])
    groups = prepared(label_column="label", group_column="who").inventory.groups
    assert (groups[0] == groups[1], groups[2] == groups[3], groups[4] == groups[5]) == (True, True, False)


def test_labels_are_spelt_as_the_model_knows_them():
    table(x=["1", "0"])
    model = ModelNeeds(Preprocess((8, 8)), spec=DataSpec("multiclass", ("False", "True")))
    listing = CsvDataModule("t.csv", "images", label_column="x").make_listing(model)
    assert [sample.labels for sample in listing.samples[:2]] == [("True",), ("False",)]

    class_folders("photos/train", ("café", "tea"))
    class_folders("photos/test", (unicodedata.normalize("NFD", "café"), "tea"), seed=1)
    assert len(FolderDataModule("photos").classes) == 2


def test_kinds_and_gaps_reach_predict_from_the_command_line():
    table(zip=["01234", "20095", "80331"], seen=["2024-01-01", "2024-03-01", "-1"])
    keys = ["data.input_columns={zip:category,seen:date}", "data.missing_values=[-1]", "data.label_column=label"]
    run = train("data=csv", "data.table=t.csv", "data.images=images", *keys)
    cli("evaluate", f"checkpoint={run}", "run_dir=again")
    assert metrics("again")["val"].items() <= metrics(run)["val"].items()  # a run also scores the columns alone
    write("new.csv", "image,zip,seen\n0.png,1234,02/01/2024\n")
    assert "not a date" in cli("predict", f"checkpoint={run}", "input=new.csv", "images=images", status=2)


def test_a_run_from_before_goes_on_as_it_read_its_cells():
    table(x=["1.5", "-999", "2.5"], sex=["male", "Male"])
    as_then = ["data.missing_values=[]", "data.classes_as_typed=true"]
    run = train(
        "data=csv", "data.table=t.csv", "data.images=images", "data.label_column=x", "data.input_columns=sex", *as_then
    )
    config = (run / "config.yaml").read_text("utf-8")
    write(
        run / "config.yaml", config.replace("  missing_values: []\n", "").replace("as_typed: true", "as_typed: false")
    )
    assert "missing_values:" not in (run / "config.yaml").read_text("utf-8")
    cli("train", f"resume={run}", "trainer.max_epochs=2")
    assert imgcls.load(run).inputs[0].categories == ("Male", "male")
