"""DINOv2-small as a bare script: bare_dinov2.py ROOT SIZE EPOCHS PRECISION. With 0 epochs it fits the head alone.

The frozen blocks run once. A logistic regression is fitted to the standardised class token and mean of the patches.
Then the last three blocks are tuned, with no augmentation.
"""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegressionCV

from imgcls.models.accelerators import autocast
from imgcls.models.hub import download
from imgcls.models.hub_models import with_timm_names
from imgcls.system.memory import tune_memory

SPLITS, BATCH, TOP = ("train", "validation", "test"), 32, 3
root, size, epochs, precision = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
tune_memory()
torch.manual_seed(0)
classes = sorted(folder.name for folder in (root / "train").iterdir())
files = {split: sorted((root / split).glob("*/*.jpg")) for split in SPLITS}
labels = {split: torch.tensor([classes.index(file.parent.name) for file in files[split]]) for split in SPLITS}

overlay = {"state_dict": with_timm_names(load_file(download("facebook/dinov2-small")))}
net = timm.create_model("vit_small_patch14_dinov2", True, pretrained_cfg_overlay=overlay, img_size=size).eval()
for block in net.blocks:
    block.attn.fused_attn = precision != "bf16-mixed"  # the faster one on a CPU, as in imgcls
mean, std = (torch.tensor(net.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))


def frozen_tokens(batch: list[Path]) -> torch.Tensor:
    pixels = np.stack([Image.open(file).convert("RGB").resize((size, size)) for file in batch])
    images = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - mean) / std
    with autocast("cpu", precision):
        return net.blocks[:-TOP](net._pos_embed(net.patch_embed(images)))


def pooled(tokens: torch.Tensor) -> torch.Tensor:
    with autocast("cpu", precision):
        tokens = net.norm(net.blocks[-TOP:](tokens))
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).float()


@torch.no_grad()
def features(split: str) -> torch.Tensor:
    return torch.cat([pooled(part) for part in kept[split].split(BATCH)])


with torch.no_grad():
    kept = {
        split: torch.cat([frozen_tokens(own[at : at + BATCH]) for at in range(0, len(own), BATCH)])
        for split, own in files.items()
    }
training = features("train")
centre, spread = training.mean(dim=0), training.std(dim=0)
fitted = LogisticRegressionCV(Cs=[1e-3, 1e-2, 1e-1, 1], cv=3, max_iter=200)
fitted.fit(((training - centre) / spread).numpy(), labels["train"].numpy())
head = torch.nn.Linear(len(centre), len(classes))
head.load_state_dict({"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)})

if epochs:
    optimizer = torch.optim.AdamW([*net.blocks[-TOP:].parameters(), *net.norm.parameters(), *head.parameters()], 1e-4)
    steps = epochs * -(-len(training) // BATCH)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 0.2, (steps - step) / 0.8) / steps
    )
    for _ in range(epochs):
        for batch in torch.randperm(len(training)).split(BATCH):
            logits = head((pooled(kept["train"][batch]) - centre) / spread)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels["train"][batch], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()

right = {split: head((features(split) - centre) / spread).argmax(dim=1) == labels[split] for split in SPLITS[1:]}
right["both"] = torch.cat(list(right.values()))
print(json.dumps({f"accuracy, {split}": answers.float().mean().item() for split, answers in right.items()}))
