"""Hub names, the head first and then the top, and frozen layers that run once."""

import json
import os
from pathlib import Path

import pytest
import timm
import torch
from helpers import (
    assert_same_run,
    class_folders,
    cli,
    column,
    finish,
    log_of,
    metrics,
    quick,
    refused,
    rows,
    start,
    train,
    weights,
    write,
)
from timm.models.vision_transformer import PatchEmbed

import imgcls
from imgcls.errors import UserError
from imgcls.models import hub, hub_models
from imgcls.models.classifier import Classifier, Network
from imgcls.models.top_blocks import freeze_below_top
from imgcls.spec import DataSpec, Preprocess


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    """The keys of dinov2_small's recipe, on a tiny transformer of six blocks."""
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), file := tmp_path_factory.mktemp("vit") / "vit.pth")
    return ["model=dinov2_small", "model.name=test_vit", f"model.pretrained={file}", "data.image_size=[32,48]"]


@pytest.fixture
def embedded(monkeypatch):
    """Counts the images that go through a transformer's first layer."""
    counts, forward = [], PatchEmbed.forward
    monkeypatch.setattr(PatchEmbed, "forward", lambda self, images: counts.append(len(images)) or forward(self, images))
    return counts


def test_the_head_is_fitted_first_and_only_the_top_moves(data, vit):
    run = train(*data, *vit, "model.tune_top=2")
    assert float(rows(run / "history.csv")[0]["train_accuracy"]) > 0.9
    before, after = torch.load(vit[2].partition("=")[2]), weights(run)
    moved = {
        name for name in before if "blocks" in name and not torch.equal(before[name], after[f"classifier.net.{name}"])
    }
    assert {name.split(".")[1] for name in moved} == {"4", "5"}
    assert after["classifier.net.head.weight"].shape == (3, 2 * 64)


@pytest.mark.parametrize("keys", ["augment=none", "augment=mirror", "model.head_only=true"])
def test_the_cache_changes_nothing_and_spares_the_frozen_layers(vit, keys, embedded):
    data = ["data=folder", f"data.root={class_folders('photos', each=25, seed=len(keys))}", *vit, keys]
    plain = train(*data, "trainer.max_epochs=4", "model.cache_frozen=false")
    assert sum(embedded) > 250
    cached = train(*data, "trainer.max_epochs=4")
    assert "built" in log_of(cached).partition("run once")[2]
    torch.testing.assert_close(weights(cached), weights(plain), rtol=0, atol=1e-3)
    assert metrics(cached)["val"]["accuracy"] == metrics(plain)["val"]["accuracy"]

    embedded.clear()
    assert "reused" in log_of(train(*data, "data.fold=1", "seed=1")).partition("run once")[2].partition("\n")[0]
    assert sum(embedded) < 30  # the checks at the start, the final score of 10 images, and the check of that


def test_other_weights_or_a_damaged_file_are_not_reused(data, vit):
    def origin(*keys):
        return log_of(train(*data, *keys)).partition("output is cached (")[2].partition(")")[0].split(", ")

    folder, *_ = origin(*vit)
    (file,) = Path(folder).glob("[0-9]*x*")
    stamp = file.stat()
    file.write_bytes(bytes(stamp.st_size))
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert origin(*vit)[::2] == [folder, "built"]
    torch.save(timm.create_model("test_vit").state_dict(), "other.pth")
    assert origin(*vit[:2], vit[3], "model.pretrained=other.pth")[0] != folder


def test_layers_that_vary_in_training_are_not_cached(data, vit):
    assert "run in every epoch" in log_of(train(*data, *vit, "+model.pos_drop_rate=0.5"))
    torch.save(timm.create_model("resnet10t").state_dict(), "w.pth")
    resnet = ["model=timm", "model.name=resnet10t", "model.pretrained=w.pth", "data.image_size=32", "augment=none"]
    assert "run in every epoch" in log_of(train(*data, *resnet, "model.tune_top=1"))  # batch norm still learns
    assert "run once" in log_of(train(*data, *resnet, "model.head_only=true", "model.fit_head=true"))


@pytest.mark.parametrize(
    ("keys", "score", "good"),
    [
        ("data.label_column=label data.task=binary", "accuracy", lambda value: value == 1),
        ("data.label_column=[red,green]", "macro_f1", lambda value: value == 1),
        ("data.label_column=size data.task=regression", "mae", lambda value: value < 10),
    ],
)
def test_the_other_tasks(vit, keys, score, good):
    class_folders("photos", each=15)
    lines = [f"cat/{n}.png,cat,1,0,100\ndog/{n}.png,dog,0,1,200" for n in range(15)]
    write("photos/t.csv", "\n".join(["id,label,red,green,size", *lines]))
    assert good(metrics(train("data=csv", "data.table=photos/t.csv", *vit, *keys.split()))["val"][score])


def test_it_resumes_exactly_and_exports_with_heat_maps(data, vit, photos):
    keys = [*data, *vit, "scheduler=none"]
    whole, broken = train(*keys, "trainer.max_epochs=2", report=True), train(*keys)
    cli("train", f"resume={broken}", "trainer.max_epochs=2")
    assert_same_run(whole, broken)
    assert "Warning" not in log_of(whole)
    cli("export", f"checkpoint={whole}")
    cli("predict", f"checkpoint={whole}", f"input={photos}", "probabilities=true")
    for image_id, scored in column(whole / "predictions/test.csv", "p_cat").items():
        assert float(column("predictions.csv", "p_cat")[image_id]) == pytest.approx(float(scored), abs=1e-4)


def test_plain_attention_trains_in_bf16_and_predict_agrees(data, vit, photos, monkeypatch):
    fused, with_gradients = torch.nn.functional.scaled_dot_product_attention, []

    def spy(query, *arguments, **keys):
        with_gradients.append(query.requires_grad)
        return fused(query, *arguments, **keys)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    run = train(*data, *vit, "trainer.precision=bf16-mixed")
    assert set(with_gradients) == {False}
    first = rows(run / "predictions/test.csv")[0]
    table = imgcls.load(run, "cpu").predict(photos / first["image_id"])
    assert table.p_cat[0] == pytest.approx(float(first["p_cat"]), abs=0.03)


def test_two_ranks_match_one(data, vit):
    keys = [*data, *vit, "optimizer=sgd"]
    finish(start("train", *quick(*keys, "trainer=ddp_cpu", "data.batch_size=4"), "run_dir=two"))
    torch.testing.assert_close(weights("two"), weights(train(*keys)), rtol=0, atol=2e-3)


def test_a_size_is_rounded_to_the_patch(data):
    run = train(
        *data, "model=timm", "model.name=vit_tiny_patch16_224", "model.pretrained=false", "data.image_size=[30,50]"
    )
    assert "rounded from 30×50 to 32×48" in log_of(run)
    assert imgcls.load(run).members[0].classifier.preprocess.size == (32, 48)


def test_mistakes_name_their_fix(data, vit):
    assert "model.head_only=true" in refused(*data, *vit, "model.tune_top=0")
    assert "class token" in refused(*data, "model=resnet18", "model.pretrained=false", "model.global_pool=token+avg")
    assert "hub name" in refused(*data, "model=timm", "model.name=../up/and/away")


@pytest.mark.parametrize(
    ("name", "trained"),
    [
        ("resnet18", {"layer4.0", "layer4.1"}),
        ("convnext_atto", {"stages.3"}),
        ("efficientnet_b0", {"blocks.5", "blocks.6"}),
    ],
)
def test_the_top_of_other_backbones(name, trained):
    model = Classifier(
        Network("timm_net.timm_net", {"name": name}), DataSpec("multiclass", ("a", "b")), Preprocess((32, 32))
    )
    freeze_below_top(model, 2)
    names = [name for name, weight in model.net.named_parameters() if weight.requires_grad]
    assert {
        ".".join(name.split(".")[:2]) for name in names if name.startswith(("layer", "stages", "blocks"))
    } == trained
    assert model.head_names() <= set(names)


def test_a_hub_model_of_another_kind_is_refused(monkeypatch):
    write("config.json", json.dumps({"model_type": "bert"}))
    monkeypatch.setattr(hub_models, "download", lambda repository, name: name)
    with pytest.raises(UserError, match="bert model"):
        hub_models.find_on_hub("someone/something")


@pytest.mark.download
@pytest.mark.parametrize(
    "keys", ["model=dinov2_small", "model=timm model.name=hf-hub:timm/resnet18.a1_in1k model.fit_head=true"]
)
def test_real_weights_and_a_checkpoint_that_needs_no_hub(data, photos, keys, monkeypatch):
    try:
        hub.download("facebook/dinov2-small")
        hub.download("timm/resnet18.a1_in1k", "config.json")
    except UserError as error:
        pytest.skip(str(error))
    run = train(*data, *keys.split(), "data.image_size=28")
    assert metrics(run)["test"]["accuracy"] > 0.9
    monkeypatch.setattr(hub_models, "download", None)
    scored = column(run / "predictions/test.csv", "label")
    assert imgcls.load(run).predict([photos / name for name in scored]).label.tolist() == list(scored.values())
    cli("train", f"resume={run}")


def test_layer_decay_slows_each_block_below_the_top(data, vit):
    run = train(*data, *vit, "model.tune_top=3", "model.layer_decay=0.5", "optimizer.lr=0.01")
    groups = torch.load(run / "checkpoints/last.ckpt", weights_only=True)["optimizer_states"][0]["param_groups"]
    assert sorted({group["initial_lr"] for group in groups}) == [0.0025, 0.005, 0.01]
    assert "at most 1" in refused(*data, "model.layer_decay=2")
