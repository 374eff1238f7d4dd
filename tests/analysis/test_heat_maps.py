"""Each shipped network's heat map lies on the object that moved its answer."""

import cv2
import numpy as np
import pytest
import torch
from helpers import pretrained_or_skip

from imgcls.analysis.heatmaps import grad_cam
from imgcls.config.compose import compose_jobs
from imgcls.config.groups import groups
from imgcls.config.instantiate import instantiate_model_plan
from imgcls.models.classifier import Classifier
from imgcls.spec import DataSpec, Preprocess

WITHOUT_A_GRID = {"mlp", "net_full", "net_lin", "polar_net", "short_net", "timm"}
WITH_OWN_MAP = {"good_only"}
# These differ from a smaller one of their family only in width and depth.
LARGER_TWINS = {*(f"efficientnet_b{number}" for number in range(1, 8)), "dinov2_base", "vit_base", "resnext50_32x4d"}


@pytest.mark.parametrize("name", sorted(set(groups()["model"]) - WITHOUT_A_GRID - WITH_OWN_MAP - LARGER_TWINS))
def test_the_map_finds_a_planted_object_at_the_smallest_and_the_largest_size(name):
    network = instantiate_model_plan(compose_jobs("train", [f"model={name}"])[0]).network
    sizes = [(56, 56), (112, 168), (336, 336)] if "name" in network.arguments else [(28, 28), (48, 48)]
    for height, width in sizes:
        torch.manual_seed(0)
        spec = DataSpec("multilabel", tuple(map(str, range(100))))
        model = Classifier(network, spec, Preprocess((height, width), mean=(0, 0, 0))).eval().requires_grad_(False)
        for path, weight in model.named_parameters():  # a new residual block starts switched off
            if weight.ndim == 1 and path.endswith(("weight", "gamma")) and weight.abs().max() < 0.01:
                weight.fill_(0.2)
        if name == "convnext_tiny":  # untrained, its layer norms make as much of the empty background as of the object
            published = pretrained_or_skip(network.arguments["name"])
            published.reset_classifier(100)
            model.net.load_state_dict(published.state_dict())
        pixels = np.zeros((2, height, width, 3), np.uint8)
        place = np.s_[height // 8 : height * 3 // 8, width * 5 // 8 : width * 7 // 8]
        pixels[0][place] = np.random.default_rng(0).integers(128, 256, pixels[0][place].shape)
        with_it, without = model(torch.from_numpy(pixels).permute(0, 3, 1, 2))
        heat = grad_cam(model, pixels[:1], torch.nn.functional.normalize(with_it - without, dim=0, eps=1e-30)[None])[0]
        assert heat.shape[0] / heat.shape[1] == pytest.approx(height / width, rel=0.2)
        heat = cv2.resize(heat, (width, height))
        quarters = heat.reshape(2, height // 2, 2, width // 2).mean(axis=(1, 3))
        assert quarters.argmax() == 1, (height, width, quarters)
