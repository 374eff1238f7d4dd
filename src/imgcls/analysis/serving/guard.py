"""Which requests the server accepts. Gradio has routes that fetch addresses and read files, and these stay shut."""

import ipaddress
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from .page import MOST_IMAGES

_UPLOAD, _EVENT = "/gradio_api/upload", "/gradio_api/queue/join"
_OPEN_PATHS = {"/", "/predict", "/config", "/theme.css", "/manifest.json", "/favicon.ico", _UPLOAD, _EVENT}
_OPEN_PATHS |= {"/gradio_api/info", "/gradio_api/upload_progress", "/gradio_api/queue/data"}
_OPEN_FOLDERS = ("/assets/", "/static/", "/svelte/", "/gradio_api/heartbeat/")
_FORM_BYTES = 100_000  # for what a request holds beside its files
# The browser is told to load nothing from any other site.
_CONTENT_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


@dataclass
class Guard:
    """A middleware that refuses, with the cause, any request that the page and the endpoint would not make."""

    uploads: Path
    max_upload_bytes: int
    host_names: frozenset[str] = frozenset({"localhost"})
    uploading: int = 0  # requests of the page that are sending files now

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            await self.check(request)
        except HTTPException as refusal:
            return JSONResponse({"detail": refusal.detail}, refusal.status_code)
        except ClientDisconnect as error:
            return await cut_off(request, error)
        with self.leaving_no_scraps() if request.scope["path"] == _UPLOAD else nullcontext():
            response = await call_next(request)
        response.headers["Content-Security-Policy"] = _CONTENT_POLICY
        return response

    @contextmanager
    def leaving_no_scraps(self) -> Iterator[None]:
        """Gradio moves each whole upload into a subfolder, and deletes only those. What stays outside was cut off."""
        self.uploading += 1
        try:
            yield
        finally:
            self.uploading -= 1
            for scrap in [] if self.uploading else self.uploads.iterdir():
                with suppress(OSError):  # which a subfolder raises
                    scrap.unlink()

    def is_our_host(self, header: str) -> bool:
        """Any site can point a name of its own at this machine (DNS rebinding), and read the answers. An address it cannot."""
        with suppress(ValueError):
            name = (urlsplit(f"//{header}").hostname or "").removesuffix(".")
            return name in self.host_names or bool(ipaddress.ip_address(name))
        return False

    async def check(self, request: Request) -> None:
        if not self.is_our_host(request.headers.get("host", "")):
            raise HTTPException(421, "This server has another name. Use its IP address, or start it with host=NAME.")
        path = request.scope["path"]
        if path not in _OPEN_PATHS and not path.startswith(_OPEN_FOLDERS):
            raise HTTPException(404, "There is nothing here. Open / in a browser, or POST an image to /predict.")
        if "transfer-encoding" in request.headers:
            raise HTTPException(411, "Send the request with a Content-Length header, and not in chunks.")
        files = {"/predict": 1, _UPLOAD: MOST_IMAGES}.get(path, 0)
        if int(request.headers.get("content-length", 0)) > files * self.max_upload_bytes + _FORM_BYTES:
            raise too_large(self.max_upload_bytes)
        if path == _EVENT:
            try:
                json.loads(await request.body(), object_hook=self.require_upload)
            except ValueError as error:
                raise HTTPException(400, f"The request is not valid JSON: {error}.") from error

    def require_upload(self, item: dict[str, Any]) -> None:
        """An event names its files by path, and Gradio would download one that is a web address."""
        if "path" in item and not Path(str(item["path"])).is_relative_to(self.uploads):
            raise HTTPException(400, "Only files that were uploaded to this page are read.")


async def cut_off(_: Request, error: Exception) -> Response:
    """The sender has gone. Without this answer, the log would get a traceback."""
    return JSONResponse({"detail": "The request was cut off."}, 400)


def too_large(max_upload_bytes: int) -> HTTPException:
    limit = f"{max_upload_bytes / 1e6:g} MB"
    return HTTPException(413, f"The upload is over the limit of {limit} per image. Shrink it, or raise max_upload_mb.")
