"""Troubles from outside end in a result, or in advice that works."""

import os
import pickle
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
from helpers import class_folders, cli, metrics, picture, refused, rows, save, train
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from imgcls.data.digits import DigitsDataModule
from imgcls.data.folder import FolderDataModule
from imgcls.data.store import disk_images
from imgcls.data.store.cache import load_images
from imgcls.data.store.entries import CacheEntry
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows deletes no open file, and has short paths")


@pytest.fixture
def delete_cache_after(monkeypatch, tmp_path):
    """The cache is deleted once, when the function first returns."""
    monkeypatch.setenv("IMGCLS_CACHE", str(cache := tmp_path / "cache"))
    waiting = [cache]

    def arrange(owner, name):
        function = getattr(owner, name)

        def deleting(*arguments, **options):
            result = function(*arguments, **options)
            if waiting:
                shutil.rmtree(waiting.pop())
            return result

        monkeypatch.setattr(owner, name, deleting)

    yield arrange
    assert not waiting


@posix_only
@pytest.mark.parametrize(
    "moment",
    [
        (disk_images, "decode"),
        (CacheEntry, "use"),
        (disk_images.DiskImages, "__init__"),
        (FolderDataModule, "connect"),
    ],
    ids=lambda moment: moment[1],
)
def test_a_run_outlives_its_cache(data, delete_cache_after, moment):
    expected = metrics(train(*data, "data.cache=memory"))
    delete_cache_after(*moment)
    assert metrics(train(*data)) == expected


@posix_only
def test_so_does_a_spawned_worker(photos, delete_cache_after):
    delete_cache_after(disk_images.DiskImages, "__init__")
    files, both = [str(file) for file in sorted(photos.glob("val/cat/*"))], np.arange(2)
    worker = pickle.loads(pickle.dumps(load_images(files, Preprocess((8, 8)), "disk")))
    assert np.array_equal(worker.take(both, (8, 8)), load_images(files, Preprocess((8, 8)), "none").take(both, (8, 8)))


@posix_only
def test_so_do_the_digits_whose_files_are_in_the_cache(delete_cache_after):
    delete_cache_after(FolderDataModule, "list_samples")
    digits = DigitsDataModule(cache="memory")
    digits.connect(ModelNeeds(Preprocess((8, 8))))
    assert len(digits.prepared.inventory.samples) == 1797


@posix_only
@pytest.mark.skipif(sys.platform == "darwin", reason="its paths end at 1,024 bytes")
def test_folders_1100_deep(trained):
    folder = class_folders("photos") / "cat"
    for _ in range(1100):
        (folder := folder / "a").mkdir()
    image = save(picture(7), folder / "deep.png")
    try:
        assert len(rows(train("data=folder", "data.root=photos") / "split.csv")) == 13
        assert "Error:" in refused("data=folder", "data.root=photos/cat/a")
        cli("predict", f"checkpoint={trained}", "input=photos")
        assert len(rows("predictions.csv")) == 13
    finally:
        image.unlink()
        os.removedirs(folder)  # pytest's own clean-up cannot go so deep


@pytest.mark.parametrize("keys", ["data.val_fraction=0", "debug=fast"])
def test_unknown_does_not_advise_a_resume_that_cannot_help(keys):
    photos = ["data=folder", f"data.root={class_folders('photos', each=15)}"]
    advice = cli("predict", f"checkpoint={train(*photos, keys)}", "input=photos", "unknown=true", status=2)
    assert "resume=" not in advice and "init_from=" not in advice
    assert "data.val_fraction=0.2" in advice
    cli("predict", f"checkpoint={train(*photos, 'data.val_fraction=0.2')}", "input=photos", "unknown=true")


def test_unknown_with_the_last_checkpoint_points_to_the_best(trained, photos):
    run = Path(shutil.copytree(trained, "run")).resolve()
    with np.load(run / "checkpoints/known_images.npz") as stored:
        np.savez(run / "checkpoints/known_images.npz", **dict(stored) | {"weights": "those of an earlier epoch"})
    advice = cli("predict", f"checkpoint={run}/checkpoints/last.ckpt", f"input={photos}", "unknown=true", status=2)
    assert f"Give checkpoint={run}" in advice


@pytest.mark.parametrize(("error", "cause"), [(GatedRepoError, "is gated"), (RepositoryNotFoundError, "private")])
def test_a_closed_repository_mentions_the_login(data, monkeypatch, error, cause):
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", Mock(side_effect=error("401", response=Mock())))
    message = refused(*data, "model=timm", "model.name=someone/closed")
    assert cause in message and "hf auth login" in message
