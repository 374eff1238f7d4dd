"""Starts jobs by forking a process that has done their imports, which saves each job seconds.

That process only ever imports. It has touched neither CUDA nor a pool of threads, which a fork would break.
The forkserver of multiprocessing would run the user's own script again in every job, unless that has a `__main__` guard.
"""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from ..errors import JobsFailedError
from ..runs.provenance import installed_packages
from ..system.files import PACKAGE
from ..system.memory import tune_memory

_IMPORTS = (
    *(f"{PACKAGE.name}.commands.train", "timm", "torch.utils.tensorboard", "jinja2", "matplotlib.figure"),
    *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf", "matplotlib.backends.backend_svg"),
)


class ForkServer:
    """The queue's end of that process, which starts with the first job and ends when this object does."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None

    def start(self, arguments: Sequence[str], environment: dict[str, str], output: Path) -> int:
        """Run our command with these arguments, and return its process id."""
        if self.process is None or self.process.poll() is not None:
            with output.open("ab") as errors:  # should the imports fail, the job's output says why
                command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
                self.process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=errors, env=environment, text=True
                )
            weakref.finalize(self, _close, self.process)
        if (pid := self._ask([arguments, environment, str(output)], otherwise=None)) is None:
            raise JobsFailedError(f"No job can be started. The error is in {output}.")
        return pid

    def poll(self, pid: int) -> int | None:
        """The status of a job that it has started, or None while that runs. Only the server knows that it was 0."""
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return None
        return self._ask(pid, otherwise=1)

    def _ask(self, question: object, otherwise: int | None) -> int | None:
        assert self.process and self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(question), file=self.process.stdin, flush=True)
            for line in self.process.stdout:
                if line.startswith("answer "):  # and not what an import has printed
                    return json.loads(line.removeprefix("answer "))
        return otherwise


def _close(process: subprocess.Popen[str]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the queue answers Ctrl-C
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # so an import that asks for a GPU does not start CUDA
    tune_memory()
    for name in _IMPORTS:
        import_module(name)
    installed_packages()  # every job records them, and the list is cached
    gc.freeze()  # or each job's garbage collector would walk, and so copy, all that is imported
    for question in map(json.loads, sys.stdin):
        if isinstance(question, int):
            answer = _status(question)
        elif not (answer := os.fork()):
            _become_job(*question)
        print("\nanswer", json.dumps(answer), flush=True)
    os._exit(0)  # the queue is gone. An orderly exit would spend seconds on torch's objects


def _status(pid: int) -> int | None:
    try:
        has_ended, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:  # a server that has died since started it, or its status was asked for already
        return 1
    return os.waitstatus_to_exitcode(status) if has_ended else None


def _become_job(arguments: list[str], environment: dict[str, str], output: str) -> None:
    with open(os.devnull) as nothing, open(output, "ab") as file:
        for stream, target in enumerate([nothing, file, file]):
            os.dup2(target.fileno(), stream)
    os.environ.update(environment)
    sys.argv = [PACKAGE.name, *arguments]
    runpy.run_module(PACKAGE.name, run_name="__main__", alter_sys=True)  # as `python -m` does; it exits


if __name__ == "__main__":
    _serve()
