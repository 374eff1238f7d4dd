"""The failures that a user can mend, although the system or a library raised them."""

import errno
from pathlib import Path

from ..errors import UserError
from ..system.cache_folders import cache_folder

_EXTRAS = {"optuna": "experiments", "submitit": "experiments", "torchinfo": "inspect", "gradio": "serve"}
_EXTRAS |= dict.fromkeys(["pyarrow", "pydicom", "tifffile", "imagecodecs"], "formats")
_EXTRAS |= dict.fromkeys(["onnx", "onnxruntime", "onnxscript"], "export")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SQLITE_CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
_BAD_PATH = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)


def as_user_error(error: Exception) -> UserError | None:
    """None for any other failure, which keeps its traceback."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        fix = "Free some space, or set run_dir to another disk. What was saved earlier is whole."
        return UserError(f"No room to write {error.filename or 'a file'}: {error.strerror}. {fix}")
    if isinstance(error, OSError) and error.errno in _BAD_PATH:
        return UserError(f"{error.filename}: {error.strerror}. Choose another path, or allow it.")
    if isinstance(error, FileNotFoundError) and Path(str(error.filename)).is_relative_to(cache_folder()):
        return UserError(f"{error.filename} was deleted from the cache while it was in use. Run the command again.")
    if getattr(cause := _first_cause(error), "sqlite_errorname", "").startswith(_SQLITE_CANNOT_WRITE):
        fix = "Free some space, or allow writing there, and carry on with resume=. What was saved earlier is whole."
        return UserError(f"The database in the run's folder cannot be written: {cause}. {fix}")
    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        return UserError(f'This needs {error.name}. In the clone, run: pip install -e ".[{_EXTRAS[error.name]}]"')
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which this file must not import
        return UserError("The GPU is out of memory. Lower data.batch_size, or set it to auto.")
    return None


def _first_cause(error: BaseException) -> BaseException:
    """Optuna and MLflow wrap SQLAlchemy's errors, which wrap SQLite's."""
    return _first_cause(error.__cause__) if error.__cause__ else error
