"""One progress bar for the whole run, on a terminal."""

from typing import Any

from pytorch_lightning import Callback, Trainer
from tqdm import tqdm

from ..data.batching.loaders import position
from ..models.module import ClassifierModule


class Progress(Callback):
    """Shows the share of the whole run that is done, and the time left."""

    bar: Any = None  # a tqdm, while training runs

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Open the bar, at the batch that a resumed run has reached."""
        steps = int(trainer.num_training_batches)
        epoch, batches_done = position(trainer)
        self.bar = tqdm(
            total=steps * max(0, trainer.max_epochs or 0),
            initial=steps * epoch + batches_done,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {remaining} left, {rate_fmt}",
            unit="batch",
            smoothing=0,  # the mean over the run, so that the time left covers validation too
            leave=False,
            dynamic_ncols=True,
            disable=None if trainer.is_global_zero else True,
        )

    def on_train_epoch_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Name the epoch."""
        self.bar.set_description_str(f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}", refresh=False)

    def on_train_batch_end(self, *_: Any) -> None:
        """Count the batch."""
        self.bar.update()

    def on_train_end(self, *_: Any) -> None:
        """Close the bar."""
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, *_: Any) -> None:
        """Close the bar, so that the error has a line of its own."""
        self.on_train_end()
