"""A row of history.csv, and a line of the log, for each epoch."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint

from ..data.table_writer import write_table
from ..runs.folder import RunFolder
from ..system.console import log


class History(Checkpoint):  # Lightning runs this kind after the module has scored the epoch
    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self.started = 0.0

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        seconds, epoch = time.perf_counter() - self.started, trainer.current_epoch + 1
        scores = {name: module.scores[name] for name in sorted(module.scores, key=_column_order)}
        self.rows.append({"epoch": epoch, **scores, "epoch_seconds": round(seconds, 3)})
        if not trainer.is_global_zero:
            return
        columns = [*max(self.rows, key=len).keys()]  # not every epoch need validate
        rows = ([f"{row[name]:.8g}" if name in row else "" for name in columns] for row in self.rows)
        write_table(RunFolder(Path(trainer.default_root_dir)).history, columns, rows)

        epochs = max(trainer.max_epochs or 0, epoch)
        left = f", {timedelta(seconds=round(seconds * (epochs - epoch)))} left" if epochs > epoch else ""
        shown = "  ".join(f"{name} {value:.4f}" for name, value in scores.items() if name != "lr")
        log.info(f"Epoch {epoch}/{epochs}  {shown}  ({seconds:.1f} s{left})")

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]


def _column_order(name: str) -> int:
    return ["train", "val", "lr"].index(name.partition("_")[0])
