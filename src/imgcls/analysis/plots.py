"""The figures, drawn with matplotlib."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..system.files import write_atomically
from .private_paths import last_parts

History = list[dict[str, float]]
_STYLE: Any = {"text.parse_math": False, "font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
_WIDER_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "Arial Unicode MS", "WenQuanYi Micro Hei")
_styled = matplotlib.rc_context(_STYLE)


def save_figure(figure: Figure, stem: Path) -> None:
    for kind in ("png", "pdf"):
        with write_atomically(stem.with_suffix(f".{kind}"), binary=True) as file:
            figure.savefig(file, format=kind, dpi=130)


def as_svg(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), format="svg")
    return content.getvalue()


def _axes(columns: int = 1, **labels: Any) -> Any:
    axes = Figure(figsize=(4.2 * columns, 3.2), layout="constrained").subplots(1, columns)
    if labels:
        axes.set(**labels)
    return axes


def _draw_curve(axes: Any, histories: Sequence[History], column: str, **style: Any) -> None:
    """Accuracy is drawn as error, whose small changes show."""
    for history in histories:
        points = [(row["epoch"], row[column]) for row in history if column in row]
        if points:
            epochs, values = np.array(points).T
            values = 1 - values if column.endswith("_accuracy") else values
            axes.plot(epochs, values, marker="o" if len(points) < 30 else "", markersize=3, **style)
            style.pop("label", None)
    name = column.partition("_")[2]
    axes.set(xlabel="epoch", ylabel=name.replace("accuracy", "error"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if name.endswith("accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))


@_styled
def curves(histories: Sequence[History], names: Sequence[str]) -> Figure:
    """A panel for each name, and in it a line for each run or fold."""
    panels = np.atleast_1d(_axes(len(names)))
    for axes, name in zip(panels, names, strict=True):
        _draw_curve(axes, histories, f"train_{name}", color="C0", label="training")
        _draw_curve(axes, histories, f"val_{name}", color="C1", label="validation")
        axes.legend(frameon=False)
    return panels[0].figure


@_styled
def compare_curves(runs: dict[str, list[History]], metric: str) -> Figure:
    panels = _axes(2)
    panels[0].figure.set_figheight(3.4 + 0.22 * len(runs))
    labels, fonts = _legible(last_parts(list(runs)))
    for number, histories in enumerate(runs.values()):
        stage = "val" if any("val_loss" in row for history in histories for row in history) else "train"
        _draw_curve(panels[0], histories, f"{stage}_loss", color=f"C{number}", label=f"{labels[number]} ({stage})")
        _draw_curve(panels[1], histories, f"{stage}_{metric}", color=f"C{number}")
    if panels[0].lines:
        panels[0].figure.legend(loc="outside lower left", frameon=False, prop={"family": fonts})
    return panels[0].figure


@_styled
def confusion(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    labels, fonts = _legible([name if len(name) <= 24 else name[:23] + "…" for name in classes])
    side = 3 + 0.3 * len(classes)
    axes = Figure(figsize=(side, side), layout="constrained").subplots()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8, in_layout=False)
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor", family=fonts)
    axes.set_yticks(range(len(labels)), labels, family=fonts)
    axes.set(xlabel="predicted", ylabel="truth")
    return axes.figure  # type: ignore[return-value]


@_styled
def reliability(bins: np.ndarray, xlabel: str, ylabel: str) -> Figure:
    """`bins` has a row of what the model claimed, and one of what happened."""
    axes = _axes(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1.02), ylim=(0, 1.02))
    axes.plot([0, 1], [0, 1], color="0.7", linestyle="--", label="ideal")
    axes.plot(*bins, marker="o", label="this model")
    axes.legend(frameon=False)
    return axes.figure


@_styled
def coverage(answered: np.ndarray, accuracy: np.ndarray) -> Figure:
    axes = _axes(xlabel="share of images answered, the surest first", ylabel="share that is right")
    axes.plot(answered, accuracy)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return axes.figure


@_styled
def truth_against_prediction(truth: np.ndarray, prediction: np.ndarray) -> Figure:
    axes = _axes(xlabel="truth", ylabel="prediction")
    axes.axline((truth[0], truth[0]), slope=1, color="0.7", linestyle="--")
    axes.scatter(truth, prediction, s=12, alpha=0.4, linewidths=0, rasterized=True)
    return axes.figure


@_styled
def decision_regions(probability: np.ndarray, reach: float, points: np.ndarray, targets: np.ndarray) -> Figure:
    """`probability` is that of the later class, on a square grid from -reach to reach."""
    axes = _axes(xlabel="x", ylabel="y")
    axes.imshow(probability, "coolwarm", origin="lower", extent=(-reach, reach) * 2, vmin=0, vmax=1, alpha=0.6)
    axes.scatter(*points.T, c=targets, cmap="coolwarm", s=10, edgecolors="black", linewidths=0.4)
    return axes.figure


def _legible(names: list[str]) -> tuple[list[str], list[str]]:
    """The names, and fonts for them. A name that no installed font can draw becomes its number, from 1."""
    if all(name.isascii() for name in names):
        return names, ["DejaVu Sans"]
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["DejaVu Sans", *(font for font in _WIDER_FONTS if font in installed)]
    drawn = {code for font in fonts for code in font_manager.get_font(font_manager.findfont(font)).get_charmap()}
    return [name if drawn.issuperset(map(ord, name)) else f"#{at}" for at, name in enumerate(names, 1)], fonts


@_styled
def score_against_time(progress: Sequence[tuple[float, float, float]], metric: str) -> Figure:
    seconds, own, blended = np.array(progress).T
    axes = _axes(xlabel="minutes", ylabel=metric.replace("_", " "))
    axes.step(seconds / 60, blended, where="post", marker=".", label="the blend so far")
    axes.plot(seconds / 60, own, "o", fillstyle="none", label="each candidate")
    axes.set_xlim(left=0)
    axes.legend(frameon=False)
    return axes.figure
