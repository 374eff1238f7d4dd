"""onnxruntime-web, which runs the model in a browser. It is fetched once, from the user's npm registry."""

import base64
import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from pathlib import Path

from ...errors import UserError
from ...system.cache_folders import own_cache_folder
from ...system.console import log
from ...system.files import write_atomically

NAME, VERSION = "onnxruntime-web", "1.31.1"
# From `npm view onnxruntime-web@VERSION dist.integrity`.
INTEGRITY = "sha512-5GeH+bWQ+HxM10z7erGlsWqryrwMbSvm/1tkIsKTT48g0fI19VXVVC435t4t7VsPdSQeS7NmuZPXrQ73k82URw=="
_ARCHIVE = f"{NAME}-{VERSION}.tgz"
# Many servers do not know .mjs as a script, and a browser then refuses it.
_FILES = {"runtime.js": "ort.wasm.bundle.min.mjs", "runtime.wasm": "ort-wasm-simd-threaded.wasm"}


def write_runtime(folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(_package())) as archive:
        for name, packed in _FILES.items():
            file = archive.extractfile(f"package/dist/{packed}")
            assert file is not None
            (folder / name).write_bytes(file.read())


def _package() -> bytes:
    cached = own_cache_folder() / _ARCHIVE
    if cached.exists() and _is_the_pinned_one(content := cached.read_bytes()):
        return content
    log.info(f"Downloading {NAME} {VERSION}")
    by_hand = f"Without a connection, run `npm pack {NAME}@{VERSION}` elsewhere, and save that file as {cached}"
    try:
        content = _download()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", None) or error
        raise UserError(f"{NAME} cannot be downloaded: {str(reason).strip()}\n{by_hand}") from error
    if not _is_the_pinned_one(content):
        raise UserError(f"What the npm registry sent is not {NAME} {VERSION}, as its checksum differs. {by_hand}")
    with write_atomically(cached, binary=True) as file:
        file.write(content)
    return content


def _download() -> bytes:
    """npm knows the user's registry, proxy and login. Those who have no Node.js need none for this."""
    if npm := shutil.which("npm"):
        with tempfile.TemporaryDirectory() as folder:
            command = [npm, "pack", f"{NAME}@{VERSION}", "--ignore-scripts", "--prefer-offline", "--loglevel=error"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
            return Path(folder, _ARCHIVE).read_bytes()
    registry = os.getenv("npm_config_registry") or os.getenv("NPM_CONFIG_REGISTRY") or "https://registry.npmjs.org"  # noqa: SIM112
    with urllib.request.urlopen(f"{registry.rstrip('/')}/{NAME}/-/{_ARCHIVE}", timeout=60) as response:
        return response.read()


def _is_the_pinned_one(content: bytes) -> bool:
    return f"sha512-{base64.b64encode(hashlib.sha512(content).digest()).decode()}" == INTEGRITY
