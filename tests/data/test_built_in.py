import gzip
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, metrics, refused, rows, train


def write_idx(folder, zipped):
    Path(folder).mkdir()
    for prefix, count in (("train", 100), ("t10k", 20)):
        labels = np.arange(count, dtype=np.uint8) % 10
        images = np.random.default_rng(count).integers(0, 50, (count, 28, 28), np.uint8)
        images[np.arange(count), 2 * labels + 3] = 255
        for name, array in ((f"{prefix}-images-idx3-ubyte", images), (f"{prefix}-labels-idx1-ubyte", labels)):
            content = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes() + array.tobytes()
            Path(folder, name + ".gz" * zipped).write_bytes(gzip.compress(content) if zipped else content)


@pytest.mark.parametrize(("name", "zipped", "first"), [("mnist", False, "0"), ("fashion_mnist", True, "T-shirt/top")])
def test_idx_files(name, zipped, first):
    write_idx("idx", zipped)
    result = metrics(
        train(f"data={name}", "data.root=idx", "data.image_size=28", "augment=none", "trainer.max_epochs=3")
    )
    assert (result["classes"][0], result["val"]["count"], result["test"]["count"]) == (first, 20, 20)
    assert result["test"]["accuracy"] > 0.9


def test_cut_idx_file_is_refused():
    write_idx("idx", False)
    Path("idx/train-images-idx3-ubyte").write_bytes(Path("idx/train-images-idx3-ubyte").read_bytes()[:999])
    assert "not a whole IDX file" in refused("data=mnist", "data.root=idx")


def test_the_default_run_learns_the_digits():
    output = cli("train", "trainer.max_epochs=2", "trainer.precision=32-true", "~report")
    (run,) = Path("runs").iterdir()
    assert run.name == "small_cnn_digits_adamw_lr0.003_bs32_01"
    assert output.splitlines()[-1].endswith(str(run.resolve()))
    assert metrics(run)["val"]["accuracy"] > 0.95


@pytest.mark.parametrize("name", ["spirals_polar", "spirals_short"])
def test_the_spiral_experiments_get_every_training_point_right(name):
    cli("train", f"experiment={name}", "run_dir=run", "logger=none")
    assert rows("run/history.csv")[-1]["train_accuracy"] == "1"
    assert Path("run/plots/decision_regions.png").exists()
