import re
import sqlite3
import time

import pytest
import torch
from helpers import assert_same_run, cli, log_of, quick, rows, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from imgcls.analysis.debugging import Profile
from imgcls.data.store.images import ImageStore


def test_tensorboard_has_every_kind_of_entry_and_changes_no_weight(data):
    keys = [*data, "model=small_cnn", "model.head_only=true", "trainer.max_epochs=2"]
    run = train(*keys, "logger=tensorboard", "callbacks=tensorboard", report=True)
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    tags = events.Tags()
    expected = [float(row["val_loss"]) for row in rows(run / "history.csv")]
    assert [event.value for event in events.Scalars("val_loss")] == pytest.approx(expected)
    assert set(tags["images"]) == {"training_images", "confusion_matrix"}
    assert tags["graph"]
    assert {tag.split("/")[0] for tag in tags["histograms"]} == {"weights", "gradients"}
    settings = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert all(key in settings for key in (b"optimizer.lr", b"scheduler.warmup", b"augment.horizontal_flip"))
    assert "sprite.png" in (run / "tensorboard/projector_config.pbtxt").read_text()
    assert len(next(run.glob("tensorboard/*/features/tensors.tsv")).read_text().splitlines()) == 9
    assert_same_run(run, train(*keys))


def test_wandb_offline(data, monkeypatch, tmp_path):
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    run = train(*data, "logger=wandb")
    assert b"val_accuracy" in next(run.glob("wandb/offline-run-*/*.wandb")).read_bytes()


def test_mlflow_offline(data, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    run = train(*data, "logger=mlflow")
    assert ("val_accuracy",) in sqlite3.connect(run / "mlflow.db").execute("select key from metrics").fetchall()


def test_inspect(data, tmp_path):
    output = cli("inspect", *quick(*data, "model=lenet5", "data.image_size=28"))
    assert re.search(r"Conv2d .*\[1, 20, 24, 24\] +1,520 +875,520", output)
    assert all(text in output for text in ("Memory for a batch of 8", "Estimated training time"))
    assert not list(tmp_path.iterdir())


def test_inspect_counts_every_token_of_a_transformer(data):
    keys = ["model=timm", "model.name=test_vit", "model.pretrained=false", "data.image_size=160"]
    output = cli("inspect", *quick(*data, *keys), "depth=5")
    assert re.search(rf"\(qkv\) +\[1, 101, 192\] +12,480 +{12_480 * 101:,}", output)


def test_trace_shows_outputs_and_gradients(data):
    log = log_of(train(*data, "model=net_full", "debug=trace"))
    assert re.search(r"\(Tanh\) +output +8×50 +float32 +cpu", log)
    assert re.search(r"\(Tanh\) +gradient +8×50", log)


def test_trace_names_the_first_layer_to_give_a_nan(data, monkeypatch):
    monkeypatch.setattr("torch.nn.Tanh.forward", lambda _, values: values.log())
    output = cli("train", *quick(*data, "model=net_full", "debug=trace"), status=2)
    assert "first NaN or infinity is in the output of 2 (Tanh)" in output


@pytest.mark.parametrize(("wait", "verdict"), [(0.001, "bound by launches"), (0.08, "bound by arithmetic")])
def test_profile_tells_launches_from_arithmetic(data, monkeypatch, wait, verdict):
    """A step takes a tenth of a second on a GPU, and Python waits for it for a part of that."""
    finish = Profile.on_train_end

    def as_on_a_gpu(self, *arguments):
        self.device, self.seconds, self.waits = torch.device("cuda"), {"computing": [0.1]}, {"computing": [wait]}
        finish(self, *arguments)

    monkeypatch.setattr(Profile, "on_train_end", as_on_a_gpu)
    assert verdict in log_of(train(*data, "debug=profile"))


def test_profile_blames_a_slow_loader(data, monkeypatch):
    take = ImageStore.take
    monkeypatch.setattr(ImageStore, "take", lambda *arguments: time.sleep(0.2) or take(*arguments))
    assert "bottleneck is loading. Set data.cache=disk" in log_of(train(*data, "debug=profile", "data.cache=none"))


@pytest.mark.parametrize(("preset", "epochs"), [("fast", 1), ("anomaly", 1), ("overfit", 30)])
def test_other_debug_presets(data, preset, epochs):
    cli("train", *data, "model=net_lin", f"debug={preset}", "data.batch_size=4", "~report", "run_dir=run")
    history = rows("run/history.csv")
    assert len(history) == epochs
    assert preset != "overfit" or history[-1]["train_accuracy"] == "1"
