"""The `imgcls` command: picks the command, composes its config, and turns how it ended into a status."""

import errno
import gc
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from ..errors import JobsFailedError, UserError, did_you_mean
from ..system.console import command_log, log, say
from ..system.files import PACKAGE
from ..system.memory import tune_memory
from ..system.processes import Stopped, handle_signals, kill_children, kill_loader_workers
from .help import command_help, commands, overview

_EXTRAS = {"optuna": "experiments", "submitit": "experiments", "torchinfo": "inspect", "gradio": "serve"}
_EXTRAS |= dict.fromkeys(["pyarrow", "pydicom", "tifffile", "imagecodecs"], "formats")
_EXTRAS |= dict.fromkeys(["onnx", "onnxruntime", "onnxscript"], "export")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PATH = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)


def console() -> None:
    handle_signals()
    tune_memory()
    program = sys.modules["__main__"]
    if program.__spec__ and program.__spec__.name == "__main__":
        # So it is in pip's .exe on Windows, and Lightning would start DDP's ranks as `python -m __main__`.
        program.__spec__ = importlib.util.find_spec(f"{PACKAGE.name}.__main__")
    status = main(sys.argv[1:])
    gc.freeze()
    kill_loader_workers()
    if status and kill_children():
        os._exit(status)  # an orderly exit would wait for the ranks that are gone
    sys.exit(status)


def main(arguments: Sequence[str]) -> int:
    command, *rest = arguments or ["--help"]
    try:
        if command in ("-h", "--help"):
            say(overview())
        elif command in commands() and {"-h", "--help"} & set(rest):
            say(command_help(command))
        else:
            execute(command, rest)
    except Stopped as stop:
        return _complain(128 + stop.number, "\nStopped.", stop)
    except JobsFailedError as error:
        return _complain(1, f"Error: {error}", error)
    except UserError as error:
        return _complain(2, f"Error: {error}", error)
    except Exception:
        return _complain(1, traceback.format_exc().rstrip())
    return 0


def execute(command: str, arguments: Sequence[str]) -> Path | None:
    """Run a command, and return the folder or file that it made."""
    from .config.compose import configs_for
    from .config.early import refuse_early

    if command not in commands():
        raise UserError(f"There is no command {command!r}.{did_you_mean(command, commands())}\n\n{overview()}")
    with command_log():
        try:
            jobs = configs_for(command, arguments)
            if not jobs:
                return None
            refuse_early(jobs)
            return importlib.import_module(f"{__package__}.{jobs[0].record.command}").run(*jobs)
        except OSError as error:
            if error.errno in _NO_ROOM:
                fix = "Free some space, or set run_dir to another disk. What was saved earlier is whole."
                raise UserError(f"No room to write {error.filename or 'a file'}: {error.strerror}. {fix}") from error
            if error.errno in _BAD_PATH:
                raise UserError(f"{error.filename}: {error.strerror}. Choose another path, or allow it.") from error
            raise
        except ModuleNotFoundError as error:
            if extra := _EXTRAS.get(error.name or ""):
                raise UserError(f'This needs {error.name}. In the clone, run: pip install -e ".[{extra}]"') from error
            raise
        except Exception as error:
            if type(error).__name__ == "OutOfMemoryError":  # torch's, which this file must not import
                raise UserError("The GPU is out of memory. Lower data.batch_size, or set it to auto.") from error
            log.error(str(error), exc_info=not isinstance(error, UserError))
            raise


def _complain(status: int, message: str, error: BaseException | None = None) -> int:
    sys.stdout.flush()
    print(message, *getattr(error, "__notes__", []), sep="\n", file=sys.stderr, flush=True)
    return status
