import os
import socket

import pytest
import timm
import torch
from helpers import class_folders, finish, log_of, metrics, pretrained_or_skip, quick, refused, start, train, weights

from imgcls.config.compose import compose_jobs
from imgcls.config.groups import groups
from imgcls.config.instantiate import instantiate_model_plan
from imgcls.models.classifier import Classifier, Network
from imgcls.spec import DataSpec, Preprocess

TEN = DataSpec("multiclass", tuple("0123456789"))
COUNTS = {"net_lin": 7850, "net_full": 39760, "net_conv": 7393826, "lenet5": 431080, "fashion_net": 32998, "mlp": 52650}
RESNET = ["model=resnet18", "data.image_size=32"]


@pytest.mark.parametrize("name", groups()["model"])
def test_every_network_runs_forward_and_backward(name):
    (cfg,) = compose_jobs("train", [f"model={name}", *["model.name=vit_tiny_patch16_224"] * (name == "timm")])
    network = instantiate_model_plan(cfg).network
    shape = (2, 1) if network.builder.startswith("points") else (1, 32 if "name" in network.arguments else 28)
    model = Classifier(network, TEN, Preprocess((shape[1],) * 2, shape[0], mean=(0,) * shape[0], std=(1,) * shape[0]))
    model.freeze(list(cfg.model.frozen), head_only=False)
    logits = model(torch.rand(2, *model.preprocess.input_shape))
    logits.square().sum().backward()
    assert logits.shape == (2, 10)
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)
    assert name not in COUNTS or sum(weight.numel() for weight in model.parameters()) == COUNTS[name]
    assert "name" not in network.arguments or timm.get_pretrained_cfg(network.arguments["name"]).hf_hub_id


def test_impossible_sizes_name_one_that_works(data):
    assert "data.image_size=16" in refused(*data, "model=lenet5", "data.image_size=8")
    assert "data.image_size=32" in refused(*data, "model=net_conv", "data.image_size=512")


@pytest.mark.parametrize("head_only", [False, True])
def test_weights_from_a_file_and_frozen_layers(data, head_only):
    torch.save(source := timm.create_model("resnet18").state_dict(), "weights.pth")
    after = weights(train(*data, *RESNET, "model.pretrained=weights.pth", f"model.head_only={head_only}"))
    same = {name: torch.equal(after[f"classifier.net.{name}"], source[name]) for name in source}
    assert same["conv1.weight"]
    assert same["layer4.0.conv1.weight"] == same["bn1.running_mean"] == head_only
    assert after["classifier.net.fc.weight"].shape == (3, 512)
    assert after["classifier.net.fc.weight"].any()


def test_weights_with_other_names_are_refused(data):
    torch.save({f"body.{name}": value for name, value in timm.create_model("resnet18").state_dict().items()}, "w.pth")
    assert "does not fit" in refused(*data, *RESNET, "model.pretrained=w.pth")


def test_a_transformer_takes_its_weights_at_another_size(data):
    torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
    run = train(*data, "model=timm", "model.name=test_vit", "model.pretrained=vit.pth", "data.image_size=[32,48]")
    assert weights(run)["classifier.net.pos_embed"].shape[1] == 1 + 2 * 3


def test_init_from_keeps_the_body_and_renews_the_head(trained):
    class_folders("two", ("ant", "bee"), seed=7)
    keys = ["model=small_cnn", "data.image_size=auto", f"init_from={trained}", "optimizer.lr=0"]
    run = train("data=folder", "data.root=two", *keys)
    first = "classifier.net.features.0.weight"
    assert torch.equal(weights(run)[first], weights(trained, "best")[first])
    assert "the head is new" in log_of(run)
    assert metrics(run)["classes"] == ["ant", "bee"]


def test_no_network_and_no_cached_weights(data, tmp_path):
    with socket.socket() as closed:  # bound, so that nothing else listens there
        closed.bind(("127.0.0.1", 0))
        offline = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        output = finish(start("train", *quick(*data, *RESNET), env=os.environ | offline), status=2)
    assert "model.pretrained=FILE" in output
    assert "model.pretrained=false" in output


@pytest.mark.download
def test_pretrained_resnet18(data):
    published = pretrained_or_skip("resnet18.a1_in1k")
    assert torch.equal(weights(train(*data, *RESNET))["classifier.net.conv1.weight"], published.conv1.weight)


def test_synchronised_batch_norm_keeps_efficientnets_activations():
    model = Classifier(Network("timm_net.timm_net", {"name": "efficientnet_b0"}), TEN, Preprocess((32, 32))).eval()
    images = torch.rand(2, 3, 32, 32)
    before = model(images)
    model.synchronise_batch_norm()
    assert isinstance(model.net.bn1, torch.nn.SyncBatchNorm)
    torch.testing.assert_close(model.eval()(images), before, rtol=1e-4, atol=0)
