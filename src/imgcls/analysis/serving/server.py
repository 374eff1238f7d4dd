"""The web server: the endpoint /predict, with the Gradio page mounted beside it."""

import errno
import re
import socket
import tempfile
from pathlib import Path
from typing import Any

import gradio
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from ...errors import UserError
from ...images.picture import BadImageError
from ...system.console import log
from ...system.processes import setting_environment
from ..page import render
from .answers import ServedModel
from .guard import Guard, cut_off, too_large
from .page import make_page


def listen(host: str, port: int) -> socket.socket:
    """Take the port. This comes first, so that a port in use is reported before the model is loaded."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} is in use. Stop the program that uses it, or choose another. port=0 takes any free port."
            ) from error
        raise UserError(f"Cannot listen on host={host} port={port}: {error.strerror}. Check both keys.") from error


def host_names(host: str) -> frozenset[str]:
    """The names under which a server on `host` is meant to be reached."""
    names = ["localhost", host]
    if host in ("0.0.0.0", "::"):
        machine = socket.gethostname()
        names += [machine, f"{machine}.local", socket.getfqdn()]
    return frozenset(name.lower() for name in names)


def serve(
    model: ServedModel, listener: socket.socket, title: str, top: int, max_upload_bytes: int, host: str = "localhost"
) -> None:
    """Answer requests until the process is stopped. Uploads go to a temporary folder, which is then deleted."""
    with tempfile.TemporaryDirectory() as folder:
        uploads = Path(folder).resolve()
        with setting_environment(GRADIO_TEMP_DIR=str(uploads)):
            app = make_endpoint(model, uploads, max_upload_bytes)
            app.middleware("http")(Guard(uploads, max_upload_bytes, host_names(host)))
            gradio.mount_gradio_app(
                app,
                make_page(model, title, top),
                path="/",
                theme=gradio.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
                max_file_size=max_upload_bytes,
                head=f"<script>{render('serve.js', most_bytes=max_upload_bytes)}</script>",
                footer_links=[],
                run_history=False,
                ssr_mode=False,
                mcp_server=False,
                app_kwargs={"exception_handlers": {ClientDisconnect: cut_off}},
            )
            ip, port = listener.getsockname()[:2]
            address = f"http://[{ip}]:{port}" if ":" in ip else f"http://{ip}:{port}"
            log.info(f"Open {address} in a browser. Ctrl-C stops the server.")
            log.info(f"From a program: curl -F image=@photo.jpg {address}/predict")
            uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)).run([listener])


def make_endpoint(model: ServedModel, uploads: Path, max_upload_bytes: int) -> FastAPI:
    app = FastAPI(openapi_url=None)  # FastAPI's own help pages load scripts from other sites
    app.add_exception_handler(ClientDisconnect, cut_off)

    @app.post("/predict")
    async def predict(request: Request) -> dict[str, Any]:
        """The answer for the one file in the form's field `image`. Any input columns are fields of their own."""
        async with request.form(max_files=1) as form:
            image = form.get("image")
            if not isinstance(image, UploadFile):
                raise HTTPException(400, "Send one file in a form field named image, as curl -F image=@photo.jpg does.")
            content = await image.read()
            cells = {name: value for name, value in form.items() if isinstance(value, str)}
        if len(content) > max_upload_bytes:
            raise too_large(max_upload_bytes)
        # The sender's name for the file is never used as a path. Its suffix helps the reader to explain a failure.
        suffix = re.search(r"\.[a-zA-Z0-9]{1,5}\Z|\Z", image.filename or "")[0]  # type: ignore[index]
        with tempfile.TemporaryDirectory(dir=uploads) as folder:
            file = Path(folder, f"image{suffix}")
            file.write_bytes(content)
            try:
                return {"image_id": image.filename, **await run_in_threadpool(model.answer, file, cells)}
            except (BadImageError, UserError) as error:
                raise HTTPException(400, f"{image.filename}: {error}") from error

    return app
