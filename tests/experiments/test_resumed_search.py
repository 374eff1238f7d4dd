"""A search that is stopped, extended or out of disk space goes on as an unbroken one does."""

import itertools
import json
from pathlib import Path

import pytest
from helpers import cli, quick, rows, write

from imgcls.experiments.queue import Queue
from imgcls.experiments.search import Search, read_space
from imgcls.runs.folder import RunFolder

pytestmark = pytest.mark.usefixtures("blank_plots")

EPOCHS = 3


class Killed(BaseException):
    pass


class Slot:
    """Its jobs carry on from their history, and score their rate. The queue is killed at the `stop_at`-th event."""

    def __init__(self, stop_at=(), epochs_at_once=1):
        self.events, self.stop_at, self.epochs_at_once = itertools.count(), stop_at, epochs_at_once

    def event(self):
        if next(self.events) in self.stop_at:
            raise Killed

    def prepare(self, job, settings):
        self.event()
        write(job.config, str(settings["rate"]))

    def start(self, job):
        self.job = job
        return self

    def status(self):
        epochs, score = min(EPOCHS, len(self.job.read_history()) + self.epochs_at_once), self.job.config.read_text()
        write(self.job.history, "epoch,val_accuracy\n" + "".join(f"{n + 1},{score}\n" for n in range(epochs)))
        if epochs == EPOCHS:
            write(self.job.metrics, json.dumps({"metric": "accuracy", "best_epoch": EPOCHS}))
        self.event()
        return 0 if epochs == EPOCHS else None

    def stop(self):
        pass


def search_to_the_end(name, slot):
    Path(name).mkdir()
    while True:
        space = read_space({"rate": {"low": 0.0, "high": 1.0}, "kind": ["a", "b"]})
        search = Search(RunFolder(Path(name).resolve()), space, "accuracy", EPOCHS, True, 0)
        search.start_from({"rate": 0.5})
        try:
            Queue([slot], 9, EPOCHS, search.should_prune, search.record).run(search.jobs(9, slot.prepare))
        except Killed:
            continue
        return [(trial.params, trial.state.name, trial.intermediate_values) for trial in search.study.trials]


def test_it_tries_and_prunes_the_same_wherever_it_is_stopped(monkeypatch):
    monkeypatch.setattr("imgcls.experiments.queue._POLL_SECONDS", 0)
    unbroken = search_to_the_end("unbroken", Slot())
    assert {state for _, state, _ in unbroken} == {"COMPLETE", "PRUNED"}
    assert len({settings["rate"] for settings, _, _ in unbroken}) == 9
    assert search_to_the_end("stopped", Slot(stop_at=[*range(1, 30, 3), 0, 21, 23, 26])) == unbroken
    assert search_to_the_end("quick", Slot(epochs_at_once=3)) == unbroken


def test_tune_is_extended_after_a_full_disk(data, jobs_in_process):
    resource = pytest.importorskip("resource")
    cli("tune", *quick(*data), "trials=2", "run_dir=unbroken")
    cli("tune", *quick(*data), "trials=1", "run_dir=extended")

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # room for the config, but not for the study
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("imgcls.commands.steps.lifecycle.save_provenance", lambda *_: None)
            output = cli("tune", "resume=extended", "trials=2", status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "database" in output and "Free some space" in output

    cli("tune", "resume=extended", "trials=2")
    tables = [
        [(row["lr_factor"], row["val_loss"]) for row in rows(f"{run}/results.csv")] for run in ("unbroken", "extended")
    ]
    assert tables[0] == tables[1]
