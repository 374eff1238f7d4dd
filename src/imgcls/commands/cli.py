"""The `imgcls` command: picks the command, composes its config, and turns how it ended into a status."""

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
from ..system.processes import SAFE_PATH, Stopped, handle_signals, kill_children, kill_loader_workers
from .help import command_help, commands, overview


def console() -> None:
    handle_signals()
    tune_memory()
    os.environ.update(SAFE_PATH)  # for the ranks and workers that libraries start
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
    from ..config.compose import configs_for
    from ..config.early import refuse_early

    if command not in commands():
        raise UserError(f"There is no command {command!r}.{did_you_mean(command, commands())}\n\n{overview()}")
    with command_log():
        try:
            jobs = configs_for(command, arguments)
            if not jobs:
                return None
            refuse_early(jobs)
            return importlib.import_module(f"{__package__}.{jobs[0].record.command}").run(*jobs)
        except Exception as error:
            from .failures import as_user_error

            if mistake := as_user_error(error):
                mistake.__notes__ = getattr(error, "__notes__", [])  # how to carry on
                raise mistake from error
            log.error(str(error), exc_info=not isinstance(error, UserError))
            raise


def _complain(status: int, message: str, error: BaseException | None = None) -> int:
    sys.stdout.flush()
    print(message, *getattr(error, "__notes__", []), sep="\n", file=sys.stderr, flush=True)
    return status
