"""The failures that a user can mend, although the system or a library raised them."""

import errno

from ..errors import UserError

_EXTRAS = {"optuna": "experiments", "submitit": "experiments", "torchinfo": "inspect", "gradio": "serve"}
_EXTRAS |= dict.fromkeys(["pyarrow", "pydicom", "tifffile", "imagecodecs"], "formats")
_EXTRAS |= dict.fromkeys(["onnx", "onnxruntime", "onnxscript"], "export")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PATH = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)


def as_user_error(error: Exception) -> UserError | None:
    """None for any other failure, which keeps its traceback."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        fix = "Free some space, or set run_dir to another disk. What was saved earlier is whole."
        return UserError(f"No room to write {error.filename or 'a file'}: {error.strerror}. {fix}")
    if isinstance(error, OSError) and error.errno in _BAD_PATH:
        return UserError(f"{error.filename}: {error.strerror}. Choose another path, or allow it.")
    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        return UserError(f'This needs {error.name}. In the clone, run: pip install -e ".[{_EXTRAS[error.name]}]"')
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which this file must not import
        return UserError("The GPU is out of memory. Lower data.batch_size, or set it to auto.")
    return None
