"""A row of history.csv, and a line of the log, for each epoch."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

from ..models.module import ClassifierModule
from ..runs.folder import RunFolder
from ..system.console import log
from ..tables.writer import write_table


class History(Callback):
    """Writes all that the module logs to history.csv, in the Trainer's `default_root_dir`.

    Lightning lets the module score an epoch only after the callbacks. So an epoch's row waits for whatever comes
    next: a checkpoint, the next epoch, or the end of training.
    """

    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self.started = 0.0  # while no epoch is running
        self.seconds_before = 0.0  # that the epoch had taken before it was resumed
        self.waiting: tuple[Trainer, ClassifierModule, int, float] | None = None

    def on_train_epoch_start(self, *_: Any) -> None:
        """Start the epoch's clock."""
        self._add_waiting_row()
        self.started, self.seconds_before = time.perf_counter() - self.seconds_before, 0.0

    def on_validation_epoch_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Loggers take `step` for their x-axis, so their curves count epochs, as history.csv does."""
        names_files_by_step = any(isinstance(callback, ModelCheckpoint) for callback in trainer.checkpoint_callbacks)
        if trainer.state.fn == "fit" and not names_files_by_step:
            module.log("step", trainer.current_epoch + 1.0, sync_dist=True)

    def on_train_epoch_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Stop the clock."""
        self.on_validation_epoch_end(trainer, module)
        self.waiting = trainer, module, trainer.current_epoch + 1, time.perf_counter() - self.started
        self.started = 0.0

    def on_train_end(self, *_: Any) -> None:
        """Add the last row."""
        self._add_waiting_row()

    def _add_waiting_row(self) -> None:
        if self.waiting is None:
            return
        (trainer, module, epoch, seconds), self.waiting = self.waiting, None
        scores = dict(sorted(module.epoch_scores().items(), key=lambda item: _column_order(item[0])))
        self.rows.append({"epoch": epoch, **scores, "epoch_seconds": round(seconds, 3)})
        if not trainer.is_global_zero:
            return
        names = {name: None for row in self.rows for name in row}  # not every epoch validates
        columns = sorted(names, key=_column_order)
        rows = ([f"{row[name]:.8g}" if name in row else "" for name in columns] for row in self.rows)
        write_table(RunFolder(Path(trainer.default_root_dir)).history, columns, rows)

        epochs = max(trainer.max_epochs or 0, epoch)
        left = f", {timedelta(seconds=round(seconds * (epochs - epoch)))} left" if epochs > epoch else ""
        shown = "  ".join(f"{name} {value:.4f}" for name, value in scores.items() if name != "lr")
        log.info(f"Epoch {epoch}/{epochs}  {shown}  ({seconds:.1f} s{left})")

    def state_dict(self) -> dict[str, Any]:
        """The rows go into last.ckpt, so that a resumed run drops those of an epoch that it repeats."""
        self._add_waiting_row()
        return {"rows": self.rows, "seconds": time.perf_counter() - self.started if self.started else 0.0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take up the rows of the epochs that are done."""
        self.rows, self.seconds_before = state_dict["rows"], state_dict.get("seconds", 0.0)


def _column_order(name: str) -> int:
    place = {"epoch": 0, "lr": 4, "epoch_seconds": 5}.get(name)
    return place if place is not None else {"train": 1, "val": 2}.get(name.partition("_")[0], 3)
