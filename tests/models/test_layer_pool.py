"""`model.global_pool=layers`, its ridge head, and models that share a frozen network."""

import numpy as np
import pytest
import timm
import torch
from helpers import cli, log_of, metrics, refused, train

import imgcls
from imgcls.models import ridge_head
from imgcls.models.classifier import TIMM_NET, Classifier, Network
from imgcls.models.frozen_layers import can_run_once, cut_above_frozen_layers
from imgcls.models.ridge_head import Design, Fold, fit_head
from imgcls.models.top_blocks import freeze_below_top
from imgcls.spec import DataSpec, InputColumn, Preprocess


def pooled(name, spec=None):
    network = Network(TIMM_NET, {"name": name, "global_pool": "layers"})
    return Classifier(network, spec or DataSpec("multiclass", ("a", "b", "c")), Preprocess((32, 32))).eval()


@pytest.fixture
def keys(data):
    torch.save(timm.create_model("test_convnext").state_dict(), "start.pth")
    return [*data, "model=timm", "model.name=test_convnext", "model.pretrained=start.pth", "data.image_size=32"]


@pytest.mark.parametrize(
    "name", ["test_convnext", "test_vit", "test_resnet", "test_efficientnet", "mobilenetv3_small_050"]
)
def test_it_computes_what_the_backbone_does_and_can_be_cut_below_its_top(name):
    model, images = pooled(name), torch.rand(2, 3, 32, 32)
    net, usual = model.net, model.logits_and_features(images)[1][:, -model.net.widths[1] :]
    torch.testing.assert_close(usual * 3 * len(net.depths), net.backbone(model.normalise(images)))
    assert len(net.depths) >= 4
    freeze_below_top(model, 1)
    has_batch_norm = name not in ("test_convnext", "test_vit")  # whose statistics move in training
    assert can_run_once(cut_above_frozen_layers(model), model, model, images) != has_batch_norm


def test_train_fits_the_head_tunes_from_it_and_exports(keys, data):
    run = train(*keys, "model.global_pool=layers", "model.fit_head=true", "model.frozen=[stem]", "augment=none")
    assert "The frozen layers run once" in log_of(run)
    assert metrics(run)["test"]["accuracy"] > 0.9
    cli("export", f"checkpoint={run}", "format=torchscript")
    other = ["model=timm", "model.name=test_nfnet", "model.pretrained=false", "data.image_size=32"]
    assert "ConvNeXt" in refused(*data, *other, "model.global_pool=layers")


@pytest.mark.parametrize("at_once", [3000, 100])
def test_the_head_is_calibrated_and_learns_what_a_column_does_to_the_image(monkeypatch, at_once):
    monkeypatch.setattr(ridge_head, "_IMAGES_AT_ONCE", at_once)
    torch.manual_seed(0)
    model = pooled("test_convnext", DataSpec("multiclass", ("a", "b"), inputs=(InputColumn("site", ("x", "y")),)))
    colour, site, rows = torch.randint(2, (800,)), torch.randint(2, (800,)), np.arange(800)
    features = torch.randn(800, model.feature_count) + torch.randn(2, model.feature_count)[colour]
    truth = colour ^ site ^ (torch.rand(800) < 0.1)
    folds = [Fold((rows % 4 != fold) & (rows < 400), (rows % 4 == fold) & (rows < 400)) for fold in range(4)]
    design, targets = Design(model, features, site[:, None].float()), model.tasks.loss_targets(truth)
    head, held_out = fit_head(design, targets, folds, rows < 400, torch.nn.CrossEntropyLoss(), rows)
    assert held_out[400:].isnan().all()
    head.load_into(model)
    confidence, answers = model.logits_of_features(features[400:], {"site": torch.eye(2)[site[400:]]}).softmax(1).max(1)
    accuracy = (answers == truth[400:]).float().mean().item()
    assert accuracy > 0.85
    assert confidence.mean().item() == pytest.approx(accuracy, abs=0.06)


def test_heads_on_one_frozen_network_run_it_once_and_export_it_once(keys, photos):
    onnx = pytest.importorskip("onnx")
    runs = [str(train(*keys, "model.head_only=true", f"seed={seed}")) for seed in (1, 2)]
    files, both, calls = sorted(photos.glob("test/*/0.png")), imgcls.load(runs, tta=True), []
    for member in both.members:
        member.classifier.net.stem.register_forward_hook(lambda *_, at=member.entry: calls.append(at))
    alone = sum(imgcls.load(run, tta=True).predict(files)["p_cat"] for run in runs) / 2
    assert both.predict(files)["p_cat"].tolist() == pytest.approx(alone.tolist(), abs=1e-5)
    assert set(calls) == {0}

    cli("export", f"checkpoint=[{','.join(runs)}]")
    model, graph = both.members[0].classifier, onnx.load("model.onnx").graph
    convolutions = sum(isinstance(layer, torch.nn.Conv2d) for layer in model.modules())
    assert sum(node.op_type == "Conv" for node in graph.node) <= convolutions
    stored = sum(np.prod(tensor.dims) for tensor in graph.initializer)
    assert stored < 1.2 * sum(weight.numel() for weight in model.parameters())
