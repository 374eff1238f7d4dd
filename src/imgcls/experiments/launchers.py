"""Where a job runs: in a process of this machine, or on a cluster through submitit."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ..runs.folder import RunFolder
from ..system.files import PACKAGE
from ..system.processes import children_follow_us, kill_children

OUTPUT = "output.txt"  # in a job's folder: all that its process printed


class Running(Protocol):
    """A job that has been started."""

    def ended(self) -> bool: ...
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

    def start(self, job: RunFolder) -> Running:
        with children_follow_us(), (job.path / OUTPUT).open("wb") as output:
            environment = os.environ | self.environment | {"PYTHONIOENCODING": "utf-8"}
            return _Process(subprocess.Popen(job_command(job), stdout=output, stderr=output, env=environment))


def local_slots(gpus: Sequence[int], jobs: int | None, cores: int) -> list[LocalSlot]:
    """`jobs` slots, dealt round the GPUs; by default one a GPU. With no GPUs, they share the cores."""
    count = jobs or len(gpus) or 1
    shared = {"OMP_NUM_THREADS": str(max(1, cores // count))} if count > 1 else {}
    if not gpus:
        return [LocalSlot(shared) for _ in range(count)]
    # torch's indices count within the list that this process was given.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [visible.split(",")[gpu].strip() if visible else str(gpu) for gpu in gpus]
    return [LocalSlot(shared | {"CUDA_VISIBLE_DEVICES": names[slot % len(names)]}) for slot in range(count)]


@dataclass
class _Process:
    """A job on this machine."""

    process: subprocess.Popen[bytes]

    def ended(self) -> bool:
        return self.process.poll() is not None

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        if not self.ended():
            kill_children(self.process.pid)
            self.process.kill()
            self.process.wait()


@dataclass
class ClusterSlot:
    """Submits a job through submitit."""

    cluster: str  # slurm, or local to try it
    parameters: dict[str, Any]

    def start(self, job: RunFolder) -> Running:
        import submitit

        executor = submitit.AutoExecutor(job.path / "submitit", cluster=self.cluster)
        executor.update_parameters(**self.parameters)
        return _Submitted(executor.submit(_OnNode(job.path)))


@dataclass
class _OnNode:
    """What submitit runs on the node."""

    folder: Path

    def __call__(self) -> None:
        # Under this job name Lightning starts its own ranks, and does not expect srun to have done so.
        running = LocalSlot({"SLURM_JOB_NAME": "bash"}).start(RunFolder(self.folder))
        assert isinstance(running, _Process)
        running.process.wait()

    def checkpoint(self) -> Any:
        """submitit calls this at a time limit or a pre-emption, to requeue the job."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclass
class _Submitted:
    """A job on the cluster."""

    job: Any

    def ended(self) -> bool:
        return bool(self.job.done())

    def stop(self) -> None:
        self.job.cancel(check=False)
