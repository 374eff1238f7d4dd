"""`optimizer.lr=find`: raises the rate step by step, and picks one from well before the loss turns up."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..system.console import progress
from .trial import Trial

_RATES = np.geomspace(1e-6, 1, 80)
_WINDOW = 7  # steps that are averaged


@dataclass
class RangeTest:
    """The smoothed loss at each rate, and the rate that was chosen."""

    rates: np.ndarray
    losses: np.ndarray
    chosen: float

    def plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        axes = Figure(figsize=(6, 4), layout="constrained").subplots()
        axes.semilogx(self.rates, self.losses)
        axes.axvline(self.chosen, color="tab:red", label=f"chosen: {self.chosen:g}")
        axes.set(xlabel="learning rate", ylabel="training loss, smoothed")
        axes.legend()
        path.parent.mkdir(exist_ok=True)
        axes.figure.savefig(path)  # type: ignore[union-attr]


def find_rate(trial: Trial) -> RangeTest:
    """The trial's optimiser must have been made with a rate of 1."""
    groups, steps = trial.optimizer.param_groups, trial.steps()
    scales, losses = [group["lr"] for group in groups], []
    for rate in progress(_RATES, "Finding a rate"):
        for group, scale in zip(groups, scales, strict=True):
            group["lr"] = float(rate) * scale
        loss = next(steps).item()
        if not math.isfinite(loss):
            break
        losses.append(loss)
        if len(losses) > 2 * _WINDOW and np.mean(losses[-3:]) > 3 * np.mean(losses[:_WINDOW]):
            break
    if len(losses) < _WINDOW:
        raise UserError("optimizer.lr=find: the loss is NaN at the lowest rates. Try trainer.precision=32-true.")
    smooth = np.convolve(losses, np.ones(_WINDOW) / _WINDOW, "valid")
    rates = _RATES[_WINDOW // 2 :][: len(smooth)]
    return RangeTest(rates, smooth, float(f"{rates[smooth.argmin()] / 4:.1g}"))
