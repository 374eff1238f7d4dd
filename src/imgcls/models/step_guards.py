"""Two checks of what the module's code does, so that they hold for an edit in place as for a subclass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..system.wrapping import wrapping
from ..tasks.batch import Batch
from ..tasks.input_columns import Inputs
from .classifier import Classifier, in_evaluation_mode


def loss_and_clean_logits(
    module: nn.Module, compute_loss: Callable[[Batch], tuple[Tensor, Tensor]], batch: Batch
) -> tuple[Tensor, Tensor]:
    """The logits are those of `module(batch.images, **batch.inputs)`, and never those that `compute_loss` returns.

    Those may have seen the labels, as a margin does. Usually it makes just that call, which then need not be repeated.
    """
    given = {name: id(tensor) for name, tensor in batch.inputs.items()}
    clean: list[Tensor] = []

    def keep(_: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any], logits: Any) -> None:
        has_inputs = {name: id(value) for name, value in keywords.items()} == given
        if len(arguments) == 1 and arguments[0] is batch.images and has_inputs and not clean:
            clean.append(logits.clone())

    with module.register_forward_hook(keep, with_kwargs=True):
        loss, _ = compute_loss(batch)
    return loss, clean[0] if clean else module(batch.images, **batch.inputs)


@torch.no_grad()
def changes_the_logits(module: nn.Module, classifier: Classifier) -> bool:
    """Whether the module answers otherwise than its classifier. One that differs only while training does not."""
    shape = classifier.seen_shape or classifier.preprocess.input_shape
    generator, device = torch.Generator().manual_seed(0), classifier.scale.device
    images = torch.rand(2, *shape, generator=generator).to(device)
    if not (classifier.preprocess.by_loader or classifier.preprocess.takes_points):
        images = (images * 255).byte()  # as in validation
    inputs, made_up = classifier.empty_inputs(images), torch.randn(2, classifier.tasks.outputs, generator=generator)

    def stand_in(forward: Callable[..., Tensor], given: Tensor, given_inputs: Inputs | None = None) -> Tensor:
        """So a module that only passes its images on costs no pass through the network."""
        is_same = given.shape == images.shape and torch.equal(given.to(images.device), images)
        return made_up.to(given.device, copy=True) if is_same else forward(given, given_inputs)

    try:
        with in_evaluation_mode(module):
            with wrapping(classifier, "forward", stand_in):
                if torch.equal(module(images.clone(), **inputs).cpu(), made_up):
                    return False
            return not torch.allclose(
                module(images.clone(), **inputs), classifier(images, inputs), rtol=1e-3, atol=1e-5
            )
    except (
        TypeError,
        AttributeError,
        RuntimeError,
    ):  # it takes or returns something else, which must not cost the checkpoint
        return True
