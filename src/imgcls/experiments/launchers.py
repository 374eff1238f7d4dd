"""Where a job runs: in a process of this machine, or on a cluster through submitit."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import psutil

from ..runs.folder import RunFolder
from ..system.files import PACKAGE
from ..system.hardware import JOBS_ON_GPU, JOBS_ON_MACHINE
from ..system.processes import PARENT, SAFE_PATH, kill_children, setting_environment
from ..training.slurm import OWN_RANKS
from .fork_server import ForkServer

_SECONDS_TO_STOP = 60  # for a job to write its checkpoint; submitit warns 90 seconds before the time limit
_MOST_REQUEUES = 1000  # submitit's own limit is 3
OUTPUT = "output.txt"  # in a job's folder: all that its process printed


class Running(Protocol):
    """A job that has been started."""

    def status(self) -> int | None:
        """That of its process, or None while it runs."""

    def stop(self) -> None: ...


class Slot(Protocol):
    """Room for one job at a time."""

    def start(self, job: RunFolder) -> Running: ...


def job_command(job: RunFolder) -> list[str]:
    """A job is a run's folder whose config.yaml is written, so starting it and resuming it are the same."""
    return [sys.executable, "-m", PACKAGE.name, "train", f"resume={job.path}"]


@dataclass
class LocalSlot:
    """Runs a job in a process of this machine, with these environment variables."""

    environment: dict[str, str]
    fork_server: ForkServer | None = None
    seconds_to_stop: float = _SECONDS_TO_STOP  # after which a job that is asked to stop is killed

    def start(self, job: RunFolder) -> Running:
        ours = {"PYTHONIOENCODING": "utf-8", PARENT: str(os.getpid())} | OWN_RANKS | SAFE_PATH
        environment, command = os.environ | self.environment | ours, job_command(job)
        with (job.path / OUTPUT).open("wb") as output:
            if self.fork_server:
                pid = self.fork_server.start(command[3:], environment, job.path / OUTPUT)
                return _Process(pid, partial(self.fork_server.poll, pid), self.seconds_to_stop)
            child = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        return _Process(child.pid, child.poll, self.seconds_to_stop)


def local_slots(gpus: Sequence[int], jobs: int | None, cores: int) -> list[LocalSlot]:
    """`jobs` slots, dealt round the GPUs; by default one a GPU. They share the cores and the memory."""
    count = jobs or len(gpus) or 1
    shared = {"OMP_NUM_THREADS": str(max(1, cores // count)), JOBS_ON_MACHINE: str(count)} if count > 1 else {}
    server = ForkServer() if sys.platform == "linux" else None  # Windows cannot fork, and on macOS it is unsafe
    if not gpus:
        return [LocalSlot(shared | {JOBS_ON_GPU: str(count)}, server) for _ in range(count)]
    # torch's indices count within the list that this process was given.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [visible.split(",")[gpu].strip() if visible else str(gpu) for gpu in gpus]
    dealt = [names[slot % len(names)] for slot in range(count)]
    return [
        LocalSlot(shared | {"CUDA_VISIBLE_DEVICES": name, JOBS_ON_GPU: str(dealt.count(name))}, server)
        for name in dealt
    ]


class _Process:
    """A job on this machine. `poll` gives its status, as that of a `Popen` does."""

    def __init__(self, pid: int, poll: Callable[[], int | None], seconds_to_stop: float) -> None:
        self.status, self.process, self.seconds_to_stop = poll, psutil.Process(pid), seconds_to_stop

    def stop(self) -> None:
        deadline = time.monotonic() + self.seconds_to_stop
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
            while self.status() is None:
                if time.monotonic() > deadline:
                    kill_children(self.process.pid)
                    self.process.kill()
                time.sleep(0.05)


@dataclass
class ClusterSlot:
    """Submits a job through submitit."""

    cluster: str  # slurm, or local to try it
    parameters: dict[str, Any]

    def start(self, job: RunFolder) -> Running:
        import submitit

        executor = submitit.AutoExecutor(job.path / "submitit", self.cluster, slurm_max_num_timeout=_MOST_REQUEUES)
        executor.update_parameters(**self.parameters)
        # Without clean_env, a queue inside a SLURM job would pass that job's settings on.
        with submitit.helpers.clean_env(), setting_environment(**SAFE_PATH):
            return _Submitted(executor.submit(_OnNode(job.path)))


@dataclass
class _OnNode:
    """What submitit runs on the node."""

    folder: Path
    running: Running | None = None

    def __call__(self) -> int:
        # SLURM may send submitit's warning to the job too, which inherits that it is ignored.
        handler = signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        self.running = LocalSlot({}).start(RunFolder(self.folder))
        signal.signal(signal.SIGUSR2, handler)
        while (status := self.running.status()) is None:
            time.sleep(0.2)
        return status

    def checkpoint(self) -> Any:
        """submitit calls this at a time limit or a pre-emption. The job saves, stops, and is then requeued."""
        from submitit.helpers import DelayedSubmission

        if self.running:
            self.running.stop()
        return DelayedSubmission(_OnNode(self.folder))


@dataclass
class _Submitted:
    """A job on the cluster."""

    job: Any

    def status(self) -> int | None:
        if not self.job.done():
            return None
        return 1 if self.job.exception() else self.job.result()

    def stop(self) -> None:
        self.job.cancel(check=False)
