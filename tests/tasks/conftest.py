import pytest
import timm
import torch
from pets import write_pets


@pytest.fixture
def pets():
    return write_pets()


@pytest.fixture
def vit():
    """The head first, and then the top of a tiny transformer whose frozen layers are cached."""
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
    return ["model=dinov2_small", "model.name=test_vit", "model.pretrained=vit.pth", "data.image_size=32"]
