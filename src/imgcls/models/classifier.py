"""A network, with all that it takes to go from uint8 pixels to calibrated predictions."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import UserError, some
from ..images.fingerprints import TrainingRecord
from ..spec import DataSpec, Preprocess
from ..tasks.batch import to_device
from ..tasks.input_columns import Inputs, as_inputs, encode_columns
from ..tasks.interface import ModelNeeds
from ..tasks.targets import Tasks
from .column_fusion import ColumnFusion, keep_features

NETS = f"{__package__}.nets"
TIMM_NET = "timm_net.timm_net"


@dataclass(frozen=True)
class Network:
    """How to build a network: a class or function in models/nets, and plain arguments."""

    builder: str  # relative to models/nets, so that renaming the package orphans no checkpoint
    arguments: dict[str, Any] = field(default_factory=dict)
    name: str = ""  # its file in configs/model
    channels_last: bool = False

    @property
    def timm_name(self) -> str | None:
        """The timm network that it is, or that it asks for as its `timm_backbone`."""
        return self.arguments.get("name" if self.builder == TIMM_NET else "timm_backbone")

    @property
    def architecture(self) -> str:
        """That name, without the tag of its weights."""
        return (self.timm_name or "").partition(".")[0]

    def build(self, input_shape: tuple[int, int, int], outputs: int) -> nn.Module:
        # The name may come from a stranger's checkpoint: only what a file in models/nets defines is called.
        module_name, _, attribute = f"{NETS}.{self.builder}".rpartition(".")
        builder = None
        if all(part.isidentifier() and not part.startswith("_") for part in self.builder.split(".")):
            try:
                builder = getattr(importlib.import_module(module_name), attribute, None)
            except ModuleNotFoundError as error:
                if not module_name.startswith(error.name or "?"):
                    raise
        if builder is None or getattr(builder, "__module__", None) != module_name:
            raise UserError(f"The network {self.builder!r} is not in {NETS}. Put its file in that folder.")
        arguments = dict(self.arguments)
        if name := arguments.pop("timm_backbone", None):
            from .nets.timm_net import timm_net

            arguments["backbone"] = timm_net(input_shape, 0, name)  # with no outputs, it returns its pooled features
        return builder(input_shape=input_shape, outputs=outputs, **arguments)


class CachedFeatures(NamedTuple):
    """The frozen layers' output for some images. `top` takes it on to the logits. See `FrozenCache`."""

    values: Tensor
    top: Callable[[Tensor], Tensor]
    images: Tensor
    version: int  # torch counts the changes that are made to a tensor in place

    def hold_for(self, images: Tensor) -> bool:
        """Only for that very tensor, and only while nobody has changed it."""
        return images is self.images and images._version == self.version


class Classifier(nn.Module):
    """Normalises the pixels, and runs the network. This is the part of a module that `predict` and `export` use.

    `net` is a network that exists already; without it, `network` says how to build one.
    """

    scale: Tensor
    shift: Tensor

    def __init__(
        self,
        network: Network,
        spec: DataSpec,
        preprocess: Preprocess,
        net: nn.Module | None = None,
        precision: str = "32-true",
    ) -> None:
        super().__init__()
        self.network, self.tasks, self.preprocess = network, Tasks(spec), preprocess
        self.net = network.build(preprocess.input_shape, self.tasks.outputs) if net is None else net
        self.layout = torch.channels_last if network.channels_last else torch.contiguous_format
        if network.channels_last:
            self.net.to(memory_format=self.layout)
        mean, std = (torch.tensor(values).view(1, -1, 1, 1) for values in (preprocess.mean, preprocess.std))
        self.register_buffer("scale", 1 / std, persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)
        self.precision = precision  # that it was trained in
        self.fusion = ColumnFusion(spec.inputs, self.feature_count, self.tasks.outputs) if spec.inputs else None
        if self.fusion:
            self.head.register_forward_pre_hook(keep_features)
        self.temperatures = [1.0] * len(self.tasks)  # one for each target
        self.thresholds: list[float] = []  # in multi-label, each class's best on the validation set
        self.record = TrainingRecord()
        self.seen_shape: tuple[int, ...] = ()  # of the images from a loader of the user's own
        self.seen_extremes: Tensor | None = None  # the lowest and the highest of their values
        self.own_forward = ""  # the module, if it was trained by one whose forward() changes these logits
        self.mismatch = ""  # why predicting from files would not give what was scored, if it would not
        self.cached: CachedFeatures | None = None

    def needs(self) -> ModelNeeds:
        """What a DataModule must know to serve this model."""
        return ModelNeeds(
            self.preprocess, spec=self.tasks.spec, record=self.record, input_columns=self.tasks.spec.inputs
        )

    def forward(self, images: Tensor, inputs: Inputs | None = None) -> Tensor:
        """Logits for N×C×H×W images: uint8, or floats in 0..1. `inputs` are their `data.input_columns`."""
        needed, inputs = self.fusion.names if self.fusion else [], inputs or {}
        if inputs.keys() != set(needed):
            raise UserError(
                f"Beside its images this model takes {some(needed)}, and it was given {some(inputs)}. In a step, call "
                "self(images, **batch.inputs). Only a CsvDataModule with input_columns has them."
            )
        logits = self.image_logits(images)
        if self.fusion:
            logits = logits + self.fusion(vars(self.head).pop("features"), inputs)
        return logits

    def image_logits(self, images: Tensor) -> Tensor:
        """Those of the network alone."""
        if self.preprocess.by_loader and self.training and images.ndim == 4:
            self.seen_shape = tuple(images.shape[1:])
            self.seen_extremes = torch.stack(images.detach().aminmax()) if images.is_floating_point() else None
        if self.cached and self.cached.hold_for(images):
            return self.cached.top(self.cached.values).float()
        return self.net(self.normalise(images)).float()

    def empty_inputs(self, images: Tensor) -> dict[str, Tensor]:
        """For images that have no row in a table: every cell is empty."""
        columns = self.tasks.spec.inputs
        encoded = encode_columns(columns, {column.name: [""] * len(images) for column in columns})
        return as_inputs(columns, to_device(encoded, images.device)) if columns else {}

    def normalise(self, images: Tensor) -> Tensor:
        if self.preprocess.by_loader:
            return images if images.is_floating_point() else images / 255
        scale = self.scale if images.is_floating_point() else self.scale / 255
        return torch.addcmul(self.shift, images.float(), scale).contiguous(memory_format=self.layout)

    def logits_and_features(self, images: Tensor, inputs: Inputs | None = None) -> tuple[Tensor, Tensor]:
        """Also what the output layer was given, N × `feature_count`, from the same pass."""
        with self.watching_head() as seen:
            logits = self(images, inputs)
        return logits, seen[-1]

    def logits_of_features(self, features: Tensor, inputs: Inputs) -> Tensor:
        """Where another model has computed those already. It needs a network that ends in one linear layer."""
        logits = self.head(features).float()
        if self.fusion:
            logits = logits + self.fusion(vars(self.head).pop("features"), inputs)
        return logits

    @contextmanager
    def watching_head(self) -> Iterator[list[Tensor]]:
        """A list that gets the output layer's input at each pass."""
        seen: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1))):
            yield seen

    @property
    def head(self) -> nn.Module:
        """The output layer."""
        return self.net.get_submodule(self._head_path)

    @cached_property
    def _head_path(self) -> str:
        return min(self.head_names()).rpartition(".")[0]

    @property
    def feature_count(self) -> int:
        return next(weight for weight in self.head.parameters() if weight.ndim > 1).shape[1]

    def activate(self, logits: Tensor) -> Tensor:
        return self.tasks.activate(self.tasks.soften(logits, self.temperatures))

    def synchronise_batch_norm(self) -> None:
        # torch's converter would drop the activation that timm fuses into EfficientNet's norm layers.
        from timm.layers import convert_sync_batchnorm

        self.net = convert_sync_batchnorm(self.net)

    def head_names(self) -> set[str]:
        """The names, within `net`, of the output layer's tensors."""
        if hasattr(self.net, "get_classifier"):
            found = self.net.get_classifier()  # type: ignore[operator]
            heads = found if isinstance(found, tuple) else (found,)
        else:
            heads = ([module for module in self.net.modules() if list(module.parameters(recurse=False))][-1],)
        prefixes = tuple(name and f"{name}." for name, module in self.net.named_modules() if module in heads)
        return {name for name in self.net.state_dict() if name.startswith(prefixes)}

    def freeze(self, layers: list[str], head_only: bool) -> None:
        """Leave the named layers untrained, or all but the output layer."""
        names = {name for name, _ in self.net.named_modules()} | {name for name, _ in self.net.named_parameters()}
        layers = [
            f"backbone.{layer}" if layer not in names and f"backbone.{layer}" in names else layer for layer in layers
        ]
        if unknown := [layer for layer in layers if layer not in names]:
            children = ", ".join(name for name, _ in self.net.named_children())
            raise UserError(f"model.frozen: the network has no {unknown[0]!r}. It has {children}.")
        head, prefixes = self.head_names(), tuple(f"{layer}." for layer in layers)
        for name, parameter in self.net.named_parameters():
            if name not in head and (head_only or f"{name}.".startswith(prefixes)):
                parameter.requires_grad_(False)


@contextmanager
def in_evaluation_mode(model: nn.Module) -> Iterator[None]:
    """Afterwards each layer has the mode that it had, which `model.train()` would not give back."""
    modes = {layer: layer.training for layer in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode
