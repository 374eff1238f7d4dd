"""A row of history.csv, and a line of the log, for each epoch."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from ..runs.folder import RunFolder
from ..system.console import log
from ..tables.writer import write_table


class History(Checkpoint):  # Lightning runs this kind after the module has scored the epoch
    """Writes all that the module logs to history.csv, in the Trainer's `default_root_dir`."""

    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self.started = 0.0  # while no epoch is running
        self.seconds_before = 0.0  # that the epoch had taken before it was resumed

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        """Start the epoch's clock."""
        self.started, self.seconds_before = time.perf_counter() - self.seconds_before, 0.0

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        """Loggers take `step` for their x-axis, so their curves count epochs, as history.csv does."""
        if trainer.state.fn == "fit":
            module.log("step", trainer.current_epoch + 1.0, sync_dist=True)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        """Add the epoch's row, and say how it went."""
        module.log("step", trainer.current_epoch + 1.0, sync_dist=True)
        seconds, epoch = time.perf_counter() - self.started, trainer.current_epoch + 1
        self.started = 0.0
        scores = dict(sorted(module.epoch_scores().items(), key=lambda item: _column_order(item[0])))
        self.rows.append({"epoch": epoch, **scores, "epoch_seconds": round(seconds, 3)})
        if not trainer.is_global_zero:
            return
        columns = sorted(
            {name: None for row in self.rows for name in row}, key=_column_order
        )  # not every epoch validates
        rows = ([f"{row[name]:.8g}" if name in row else "" for name in columns] for row in self.rows)
        write_table(RunFolder(Path(trainer.default_root_dir)).history, columns, rows)

        epochs = max(trainer.max_epochs or 0, epoch)
        left = f", {timedelta(seconds=round(seconds * (epochs - epoch)))} left" if epochs > epoch else ""
        shown = "  ".join(f"{name} {value:.4f}" for name, value in scores.items() if name != "lr")
        log.info(f"Epoch {epoch}/{epochs}  {shown}  ({seconds:.1f} s{left})")

    def state_dict(self) -> dict[str, Any]:
        """The rows go into last.ckpt, so that a resumed run drops those of an epoch that it repeats."""
        return {"rows": self.rows, "seconds": time.perf_counter() - self.started if self.started else 0.0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take up the rows of the epochs that are done."""
        self.rows, self.seconds_before = state_dict["rows"], state_dict.get("seconds", 0.0)


def _column_order(name: str) -> int:
    place = {"epoch": 0, "lr": 4, "epoch_seconds": 5}.get(name)
    return place if place is not None else {"train": 1, "val": 2}.get(name.partition("_")[0], 3)
