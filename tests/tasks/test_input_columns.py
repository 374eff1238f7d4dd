"""`data.input_columns`: a model that sees the table too."""

from pathlib import Path

import pandas
import pytest
import torch
from helpers import cli, column, log_of, metrics, refused, rows, train, weights, write
from pets import assert_one_answer, rewrite, write_pets
from pytorch_lightning import Trainer

import imgcls
from imgcls.errors import UserError

pytestmark = pytest.mark.usefixtures("blank_plots")

NET = ["model=small_cnn", "model.widths=[8,8]", "trainer.max_epochs=8", "optimizer.lr=0.01"]


@pytest.mark.parametrize("inputs", ["[site,noise]", "dose"])
def test_a_label_that_needs_the_image_and_a_column(inputs):
    pets = write_pets(count=240)
    run = train(*pets, "data.label_column=either", f"data.input_columns={inputs}", *NET, report=True)
    assert metrics(run)["val"]["accuracy"] >= 0.95
    assert "report failed" not in log_of(run)
    cli("evaluate", f"checkpoint={run}", "run_dir=again")
    assert column("again/predictions/val.csv", "label") == column(run / "predictions/val.csv", "label")


def test_the_head_alone_learns_it_too(vit):
    keys = ["data.label_column=either", "data.input_columns=site", "model.head_only=true"]
    run = train(*write_pets(count=240), *keys, *vit)
    assert metrics(run)["val"]["accuracy"] >= 0.95
    assert "run once" in log_of(run)


def test_gaps_are_counted_and_every_way_to_ask_agrees(pets, jobs_in_process):
    rewrite("pets.csv", lambda number, _: {0: {"dose": ""}, 1: {"site": ""}, 2: {"site": "north"}}.get(number, {}))
    keys = ["data.label_column=either", "data.input_columns=[site,dose]", "data.folds=2", *NET[:2]]
    run = train(*pets, *keys, command="crossval")
    assert "The column dose: 1 of 120 cells are empty" in log_of(run / "fold_0")
    known = [member.inputs[0].categories for member in imgcls.load(run).members]
    assert sorted(map(len, known)) == [2, 3]  # only the fold that trained on that row knows its category

    files = sorted(Path("pets").iterdir())[:4]
    cells = {"site": ["west", "north", "", "south"], "dose": ["1000", "", "1e9", "1040.5"]}
    answers = assert_one_answer(run, files, cells)
    assert "1 have a category that training lacks (south)" in cli("predict", f"checkpoint={run}", "input=asked.csv")
    table = imgcls.load(run).predict(files, columns=pandas.read_csv("asked.csv"))
    assert table["p_yes"].tolist() == pytest.approx([float(row["p_yes"]) for row in answers], abs=1e-5)
    write("sample.csv", "id,yes\n5,0.5\n3,0.5\n")
    cli("predict", f"checkpoint={run}", "input=pets.csv", "images=pets", "probabilities=true", "output=all.csv")
    cli("predict", f"checkpoint={run}", "input=pets.csv", "images=pets", "like=sample.csv", "output=some.csv")
    assert float(rows("some.csv")[1]["yes"]) == pytest.approx(float(column("all.csv", "p_yes")["3"]), abs=1e-5)
    cli("embed", f"checkpoint={run}", "input=pets")

    write("ids.csv", "id,site\n1,west\n")
    assert "needs the columns site, dose" in cli("predict", f"checkpoint={run}", "input=pets", status=2)
    assert "dose" in cli("predict", f"checkpoint={run}", "input=ids.csv", "images=pets", status=2)
    with pytest.raises(UserError, match="needs the column"):
        imgcls.load(run).predict(files)
    with pytest.raises(UserError, match="is read as numbers"):
        imgcls.load(run).predict(files[:1], columns={"site": ["west"], "dose": ["high"]})


def test_the_scale_is_that_of_the_training_rows(pets):
    run = train(*pets, "data.label_column=kind", "data.input_columns=noise")
    splits, table = column(run / "split.csv", "split"), pandas.read_csv("pets.csv")
    trained = table[[splits[str(number)] == "train" for number in table["id"]]]
    assert imgcls.load(run).inputs[0].mean == pytest.approx(trained["noise"].mean())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("data.label_column=grade data.input_columns=[site,size]", "size gives the label away by itself"),
        ("data.label_column=size data.input_columns=grade", "an R² of 0.99"),
        ("data.targets=[kind,grade] data.input_columns=step", "step gives grade away"),
        ("data.targets=[kind,grade] data.input_columns=grade", "also the id or a target"),
    ],
)
def test_mistakes(pets, keys, message):
    assert message in refused(*pets, *keys.split())


def test_numbers_with_a_word_among_them_are_no_categories(pets):
    rewrite("pets.csv", lambda number, _: {"dose": "high"} if number % 9 == 0 else {})
    assert "seems to hold numbers" in refused(*pets, "data.label_column=kind", "data.input_columns=dose")


def module_and_batch(**options):
    data = imgcls.CsvDataModule("pets.csv", "pets", label_column="either", input_columns=["site", "dose"], image_size=8)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2))
    module = imgcls.ClassifierModule.for_data(data, net, **options)
    torch.nn.init.normal_(module.classifier.fusion.output.weight)
    return module, next(iter(data.val_dataloader()))


def test_the_columns_are_arguments(pets):
    module, batch = module_and_batch()
    order = torch.arange(len(batch.images)).flip(0)
    logits = module(batch.images, **batch.inputs)
    torch.testing.assert_close(
        module(batch.images[order], **{name: own[order] for name, own in batch.inputs.items()}), logits[order]
    )
    assert not torch.allclose(module(batch.images[order], **batch.inputs), logits[order])
    with pytest.raises(UserError, match=r"takes site, dose, and it was given nothing.*\*\*batch.inputs"):
        module(batch.images)


def test_mixup_blends_the_columns_as_it_does_the_targets(pets):
    module, batch = module_and_batch(mixing=lambda images, targets: (images.roll(1, 0), targets.roll(1, 0)))
    mixed, plain = (module.train(is_training).compute_loss(batch) for is_training in (True, False))
    torch.testing.assert_close(mixed, (plain[0], plain[1].roll(1, 0)))


def test_each_replica_of_dp_reads_its_own_features(pets):
    module, batch = module_and_batch()
    replicas = {layer: layer._replicate_for_data_parallel() for layer in module.classifier.modules()}
    for layer, replica in replicas.items():
        replica._modules.update({name: replicas[child] for name, child in layer._modules.items()})
        replica._parameters.update(layer._parameters)
    replica = replicas[module.classifier]

    def as_another_thread_may(*_):
        module.classifier.head(torch.zeros(1, 192))

    replica.net._forward_hooks = {0: as_another_thread_may}
    torch.testing.assert_close(replica(batch.images, batch.inputs), module(batch.images, **batch.inputs))


def test_the_moving_average_takes_in_the_columns_weights(pets):
    keys = [*pets, "data.label_column=either", "data.input_columns=site", "optimizer.lr=0.05"]
    live, averaged = weights(train(*keys)), weights(train(*keys, "callbacks=ema"))
    assert [name for name in live if torch.equal(live[name], averaged[name])] == []


@pytest.mark.parametrize("is_targets", [False, True])
def test_a_model_is_not_connected_to_data_of_other_columns(pets, is_targets):
    def data(columns):
        keys = (
            {"targets": dict.fromkeys(columns, "regression")}
            if is_targets
            else {"input_columns": columns, "label_column": "kind"}
        )
        return imgcls.CsvDataModule("pets.csv", "pets", image_size=8, **keys)

    def module(of):
        return imgcls.ClassifierModule.for_data(of, torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2)))

    module(other := data(["noise", "size"]))
    with pytest.raises(UserError, match="dose"):
        Trainer(accelerator="cpu", barebones=True).validate(module(data(["dose", "noise"])), other)
