"""The cache on disk decodes what is new, and stays within its limit."""

import gc
import itertools
import os
import pickle
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from helpers import class_folders, cli, picture, save, write

from imgcls import load as load_model
from imgcls.data.augment import Augmentation
from imgcls.data.folder import FolderDataModule
from imgcls.data.store import disk_images, memory_images
from imgcls.data.store.cache import load_images
from imgcls.data.store.entries import CacheEntry, list_entries
from imgcls.data.store.features import load_features
from imgcls.spec import Preprocess
from imgcls.system import cores
from imgcls.system.cache_folders import own_cache_folder
from imgcls.tasks.interface import ModelNeeds

SMALL = Preprocess((8, 8), margin=1.14)


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that are decoded into the cache."""
    names, decode = [], disk_images.decode
    monkeypatch.setattr(disk_images, "decode", lambda path, *rest: names.append(Path(path).name) or decode(path, *rest))
    return names


def load(root="photos", preprocess=SMALL, **options):
    augmentation = Augmentation()
    augmentation.margin = preprocess.margin
    data = FolderDataModule(root, augmentation=augmentation, **options)
    data.connect(ModelNeeds(preprocess))
    return data


def assert_serves_the_files(data):
    inventory, preprocess = data.prepared.inventory, data.prepared.preprocess
    fresh = load_images(inventory.store.sources, preprocess, "memory")
    assert inventory.store.facts == fresh.facts
    for store in (inventory.store, pickle.loads(pickle.dumps(inventory.store))):
        assert np.array_equal(store.arrays["thumbnails"][inventory.rows], fresh.arrays["thumbnails"][inventory.rows])
        for split, size in (("train", preprocess.train_size), ("val", preprocess.size)):
            assert store.holds(inventory.rows[inventory.indices(split)], size)
            assert np.array_equal(store.take(inventory.rows, size), fresh.take(inventory.rows, size))
            rows = inventory.rows[inventory.indices(split)][::-1]
            assert np.array_equal(store.take(rows, size), fresh.take(rows, size))


def cache_bytes():
    return sum(file.stat().st_size for file in own_cache_folder().rglob("*") if file.is_file())


def test_only_new_and_changed_images_are_decoded(decoded):
    class_folders("photos/train")
    class_folders("photos/val", each=2, seed=1)
    load()
    assert len(decoded) == 16
    decoded.clear()
    load(exclude=write("bad.txt", "train/cat/1.png"))
    save(picture(1), "photos/train/cat/new.png")
    save(picture(2), "photos/val/dog/0.png")
    assert_serves_the_files(load())
    load()
    assert sorted(decoded) == ["0.png", "new.png"]


def test_random_edits_and_splits_always_serve_the_files(monkeypatch):
    monkeypatch.setattr(disk_images, "_MOST_PARTS", 4)
    monkeypatch.setattr(disk_images, "_SMALLEST_PART", 10)
    class_folders("photos", each=12)
    random = np.random.default_rng(0)
    for step in range(15):
        path = Path(f"photos/cat/{random.integers(16)}.png")
        edit = random.choice(["save", "break", "delete"])
        path.unlink(missing_ok=True)
        if edit == "save":
            save(picture(100 + step), path)
        elif edit == "break":
            write(path, "not an image")
        data = load(split_seed=step % 2, on_bad_image="skip")
        assert_serves_the_files(data)
        assert len(data.prepared.inventory.store.leases) <= 8


def test_the_cache_is_at_most_1_4_times_the_pixels():
    class_folders("photos", each=20)
    load(preprocess=Preprocess((224, 224), margin=0.77**-0.5))
    assert 1 < cache_bytes() / (40 * 224 * 224 * 3) < 1.4


def test_a_decoding_that_is_stopped_keeps_its_finished_parts(decoded, monkeypatch):
    monkeypatch.setattr(disk_images, "_SMALLEST_PART", 5)
    class_folders("photos")
    decode = disk_images.decode

    def stopping(path, *rest):
        if path.endswith(os.path.join("dog", "1.png")):
            raise KeyboardInterrupt
        return decode(path, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(disk_images, "decode", stopping)
        load()
    decoded.clear()
    assert_serves_the_files(load())
    assert len(decoded) == 12 - 5


def test_without_a_cache_many_thumbnails_go_into_a_file(monkeypatch):
    class_folders("photos")
    in_memory = load(cache="none").prepared.inventory.store.arrays["thumbnails"]
    monkeypatch.setattr(memory_images, "_MOST_THUMBNAIL_BYTES", 1000)
    mapped = load(cache="none").prepared.inventory.store.arrays["thumbnails"]
    assert isinstance(mapped.base, np.memmap)
    assert np.array_equal(mapped, in_memory)


@pytest.mark.parametrize(("seconds", "threads_used"), [(0.0001, False), (0.03, True)])
def test_only_slow_images_are_read_in_threads(monkeypatch, seconds, threads_used):
    monkeypatch.setattr(cores, "time", SimpleNamespace(perf_counter=itertools.count(step=seconds).__next__))
    numbers, used = zip(*cores.in_parallel(lambda n: (n, threading.get_ident()), range(50)), strict=True)
    assert (numbers, len(set(used)) > 1) == (tuple(range(50)), threads_used)


@pytest.fixture
def many_cores(monkeypatch):
    """Every image is slow, and a few are worth a fork."""
    monkeypatch.setattr(cores, "time", SimpleNamespace(perf_counter=itertools.count(step=1).__next__))
    monkeypatch.setattr(cores, "usable_cores", lambda: 5)
    monkeypatch.setattr(cores, "_ITEMS_WORTH_A_FORK", 5)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("may_fork", [True, False])
def test_many_cores_work_in_processes_and_leave_none(many_cores, may_fork):
    numbers, used = zip(*cores.in_parallel(lambda n: (n, os.getpid()), range(50), may_fork), strict=True)
    assert (numbers, len(set(used)) > 1) == (tuple(range(50)), may_fork)
    assert not any(map(psutil.pid_exists, set(used) - {os.getpid()}))


def test_processes_give_the_pixels_and_predictions_of_threads(request, trained):
    files = sorted(map(str, class_folders("many", each=15, seed=5).rglob("*.png")))
    write(files[20], "no image")
    results = []
    for cache in ("memory", "disk", "memory"):
        store = load_images(files, Preprocess((16, 16)), cache)
        predictions, errors = load_model(trained).predict_all(files)
        results.append((store.take(np.arange(20), (16, 16)).tolist(), store.facts, predictions[:20].tolist(), errors))
        request.getfixturevalue("many_cores")
    assert results[0] == results[1] == results[2]
    assert errors[20]


def add_features(name, size):
    load_features(name, (1, size // 4), lambda: [np.zeros(size // 4)], on_disk=True)
    return CacheEntry(own_cache_folder() / "features" / name)


def test_features_make_room_for_themselves_and_leave_nothing_when_stopped(monkeypatch):
    monkeypatch.setenv("IMGCLS_CACHE_GB", "0.001")
    first, second = add_features("first", 600_000), add_features("second", 600_000)
    assert (first.folder.exists(), second.is_whole()) == (False, True)

    def stopping():
        yield np.zeros(4)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_features("third", (2, 4), stopping, on_disk=True)
    assert [entry.folder for _, _, entry in list_entries()] == [second.folder]


def test_the_least_recently_used_goes_first_and_what_is_in_use_stays(monkeypatch):
    roots = [class_folders(name, seed=seed) for seed, name in enumerate("abcd")]
    in_use, *idle = (load(root) for root in roots[:3])
    a, b, c = (next(iter(data.prepared.inventory.store.leases)) for data in (in_use, *idle))
    features = add_features("f", CacheEntry(a).size()).folder
    del idle
    gc.collect()
    for hours, folder in enumerate([b, c, features, a], 1):
        os.utime(folder, (time.time() - 3600 * hours,) * 2)
    monkeypatch.setenv("IMGCLS_CACHE_GB", f"{3.5 * CacheEntry(a).size() / 1e9:.9f}")
    load(roots[3])
    assert [folder.exists() for folder in (a, b, c, features)] == [True, True, False, False]
    assert_serves_the_files(in_use)


def test_the_command_lists_and_clears(monkeypatch):
    in_use = load(class_folders("busy"))
    load(class_folders("idle", seed=1))
    mine = write(add_features("f", 2_000_000).folder / "mine.txt", "mine")
    gc.collect()
    assert all(text in cli("cache") for text in ("busy", "idle", "2.0  features", "50 GB"))
    output = cli("cache", "clear=true")
    assert ("busy" in output, "idle" in output, "features" in output.partition("\n")[2]) == (True, False, False)
    assert [size for _, size, entry in list_entries() if entry.folder == mine.parent] == [0]
    assert mine.read_text() == "mine"
    assert_serves_the_files(in_use)
    monkeypatch.setenv("IMGCLS_CACHE_GB", "20G")
    assert "number of gigabytes" in cli("cache", status=2)
