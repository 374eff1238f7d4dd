"""The callback that ends a candidate's training when its time is up."""

import math
import os
import time
from typing import Any

from pytorch_lightning import Callback, Trainer

from ...system.console import log

DEADLINE = "IMGCLS_DEADLINE"  # not a key of the config, so that a candidate can later be resumed by hand


class Deadline(Callback):
    """Makes the step in progress the last. The run then validates, saves and ends as usual."""

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        """Look at the clock."""
        if time.time() > float(os.environ.get(DEADLINE, math.inf)) and not trainer.should_stop:
            log.info("The time is up, so training ends here.")
            trainer.should_stop = True
