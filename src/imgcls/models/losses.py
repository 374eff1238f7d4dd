"""The default loss, class weights, and the losses that torch lacks.

Every loss takes logits and float targets of the same shape.
"""

import inspect
import pkgutil
from collections.abc import Mapping

import torch
import yaml
from torch import Tensor, nn

from ..errors import SettingError, UserError, some
from ..spec import LONE
from ..system.files import CONFIGS, made_from_yaml
from ..tasks.kinds import Task
from ..tasks.targets import Tasks


class BinaryCrossEntropy(nn.BCEWithLogitsLoss):
    """Class weights apply to the positives: torch's `weight` would scale a class's negatives alike."""

    def __init__(self, weight: Tensor | None = None) -> None:
        super().__init__(pos_weight=weight)


class FocalLoss(nn.Module):
    """Cross-entropy that counts easy images less (Lin et al., 2017)."""

    weight: Tensor | None
    reduction = "mean"

    def __init__(self, task: Task, gamma: float = 2.0, weight: Tensor | None = None) -> None:
        super().__init__()
        self.task, self.gamma = task, gamma
        self.register_buffer("weight", weight)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        miss = 1 - (-self.task.log_loss(logits, targets)).exp()
        # Clamped, as the gradient of a fractional power is infinite at 0.
        losses = miss.clamp(min=1e-6) ** self.gamma * self.task.log_loss(logits, targets, self.weight)
        return losses.mean() if self.reduction == "mean" else losses


class OrdinalLoss(nn.Module):
    """Asks "is the grade above this one?" of each grade, so an answer that is two grades off is wrong twice."""

    weight: Tensor | None
    reduction = "mean"

    def __init__(self, weight: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("weight", weight)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        log_shares = logits.float().log_softmax(dim=1)
        log_at_most = log_shares.logcumsumexp(dim=1)[:, :-1]
        log_above = log_shares.flip(1).logcumsumexp(dim=1).flip(1)[:, 1:]
        is_at_most = targets.cumsum(dim=1)[:, :-1]
        losses = -(is_at_most * log_at_most + (1 - is_at_most) * log_above).sum(dim=1)
        if self.weight is not None:
            losses = losses * (targets * self.weight).sum(dim=1)
        return losses.mean() if self.reduction == "mean" else losses


class TargetsLoss(nn.Module):
    """Under `data.targets`: the mean of the columns' losses, each over the images that have its label.

    Each is divided by what it is for a model that knows nothing, so that none outweighs the others by its units.
    `weights` and `losses` map some of the columns to a number, and to a file in configs/loss.
    """

    def __init__(
        self,
        task: Tasks,
        weights: dict[str, float] | None = None,
        losses: dict[str, str] | None = None,
        weight: Mapping[str, Tensor] | None = None,
    ) -> None:
        """`weight` has the class weights of some of the columns."""
        super().__init__()
        weights = {str(name): weight for name, weight in (weights or {}).items()}
        losses = {str(name): loss for name, loss in (losses or {}).items()}
        if unknown := (weights.keys() | losses.keys()) - task.keys():
            raise SettingError(f"loss.weights and loss.losses take {some(task)}, and not {some(unknown)}.")
        shares = [weights.get(name, 1.0) for name in task]
        if not all(isinstance(share, int | float) and share >= 0 for share in shares) or not sum(shares):
            raise SettingError("loss.weights must be numbers, 0 or more, and not all 0.")
        self.tasks, self.losses, self.scales = task, nn.ModuleList(), []
        for (name, own), share in zip(task.items(), shares, strict=True):
            file = losses.get(name, own.default_loss)
            label = torch.eye(1, own.outputs) if own.has_classes else torch.ones(1, 1)
            self.scales.append(
                share / sum(shares) / _loss_of_file(file, own)(torch.zeros(1, own.outputs), label).item()
            )
            self.losses.append(_loss_of_file(file, own, (weight or {}).get(name)))
            self.losses[-1].reduction = "none"  # type: ignore[assignment]

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        blocks = self.tasks.split_logits(logits).values(), self.tasks.split_logits(targets).values()
        terms = []
        for loss, scale, own_logits, own_targets in zip(self.losses, self.scales, *blocks, strict=True):
            is_known = ~own_targets.isnan().any(dim=1)
            of_each_image = loss(own_logits, own_targets.nan_to_num(0)).reshape(len(logits), -1).mean(dim=1)
            terms.append(scale * (of_each_image * is_known).sum() / is_known.sum().clamp(min=1))
        return torch.stack(terms).sum()


def mask_uncertain(loss: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A hook before any loss. Where a target is NaN, the loss sees a certain and right "no", which adds nothing."""
    logits, targets, *others = inputs
    return logits.masked_fill(targets.isnan(), -30), targets.nan_to_num(0), *others


def default_loss(tasks: Tasks) -> nn.Module:
    """What `loss=auto` gives, for a module that is made without Hydra."""
    return _loss_of_file(tasks.default_loss, tasks.get(LONE, tasks))


def _loss_of_file(name: str, task: Task | Tasks, weight: Tensor | None = None) -> nn.Module:
    files = {file.stem: yaml.safe_load(file.read_bytes()) for file in (CONFIGS / "loss").glob("*.yaml")}
    keys = files.get(name, {})
    if task.spec.task not in keys.get("tasks", ()):
        fitting = [each for each, own in files.items() if task.spec.task in own.get("tasks", ())]
        raise SettingError(f"loss.losses: {name} does not fit a {task.spec.task} task. Choose {some(sorted(fitting))}.")
    takes_task = "task" in inspect.signature(pkgutil.resolve_name(keys["_target_"])).parameters
    given = ({"task": task} if takes_task else {}) | ({} if weight is None else {"weight": weight})
    return made_from_yaml(f"loss/{name}", ("tasks", "class_weights"), **given)


def class_weights_for(setting: object, tasks: Tasks, training_targets: Tensor) -> dict[str, Tensor]:
    """`loss.class_weights` holds for every target with classes, unless it maps some of them to their own."""
    with_classes = [name for name, task in tasks.items() if task.classes]
    settings = {str(name): own for name, own in setting.items()} if isinstance(setting, dict) else {}
    settings = settings or dict.fromkeys(with_classes, setting)
    if not settings or settings.keys() - set(with_classes):
        raise UserError(f"loss.class_weights={setting} must be for targets that have classes. Change it, or remove it.")
    weights, targets = {}, tasks.split_targets(training_targets)
    for name, own in settings.items():
        task, (truth, known) = tasks[name], targets[name]
        if own == "balanced":
            counts = task.class_counts(truth[known]).float()
            weights[name] = task.loss_weights(counts.mean() / counts.clamp(min=1))
        elif (
            isinstance(own, list)
            and len(own) == len(task.classes)
            and all(isinstance(w, int | float) and w >= 0 for w in own)
        ):
            weights[name] = task.loss_weights(torch.tensor(own, dtype=torch.float32))
        else:
            raise UserError(
                f"loss.class_weights={own} must be balanced, or a number for each class: {some(task.classes, 30)}."
            )
    return weights
