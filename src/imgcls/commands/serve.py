"""`imgcls serve`."""

from pathlib import Path

from omegaconf import DictConfig

from ..analysis.serving.answers import ServedModel
from ..analysis.serving.server import listen, serve
from ..config.nodes import plain
from ..config.values import require_bool, require_int, require_number
from ..errors import UserError
from ..inference.predictor import Predictor
from ..system.files import absolute_path
from ..system.memory import keep_freed_memory


def run(cfg: DictConfig) -> None:
    """Take the port, load the model, and answer requests until the user stops the command."""
    port, top = require_int(cfg, "port", 0), require_int(cfg, "top", 1)
    if port > 65535:
        raise UserError(f"port={port} is too high. Choose a port up to 65535.")
    if not cfg.host:  # an empty one would mean every address
        raise UserError("host is not set. Use host=127.0.0.1 for this machine alone, or host=0.0.0.0 for the network.")
    megabytes = require_number(cfg, "max_upload_mb", "such as 50", least=0.001)
    with listen(str(cfg.host), port) as listener:
        checkpoint = plain(cfg.checkpoint)
        tta, recall = require_bool(cfg, "tta"), {"min_recall": cfg.min_recall, "positive": cfg.positive}
        predictor = Predictor(checkpoint, cfg.device, cfg.precision, tta, plain(cfg.weights), **recall)
        entries: list[str | Path] = checkpoint if isinstance(checkpoint, list) else [checkpoint]
        title = " + ".join(absolute_path(entry).name for entry in entries)
        keep_freed_memory(2**22)  # or the gigabytes that one huge image needed would stay taken
        serve(ServedModel(predictor), listener, title, top, int(megabytes * 1e6), str(cfg.host))
