"""A WSGI server (PEP 3333) for one request."""

import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote, urlsplit
from wsgiref.types import WSGIApplication, WSGIEnvironment

from componentize_py_types import Err, Ok
from wit_world.imports import types
from wit_world.imports.streams import OutputStream

from . import bodies


def _environ(request: types.IncomingRequest) -> WSGIEnvironment:
    method, authority = request.method(), request.authority() or ""
    secure = isinstance(request.scheme(), types.Scheme_Https)
    # WSGI has the target's bytes as Latin-1.
    target = (request.path_with_query() or "/").encode().decode("latin-1")
    path, _, query = target.partition("?")
    host = urlsplit(f"//{authority}")
    environ: WSGIEnvironment = {}
    with request.headers() as headers:
        entries = headers.entries()
    for name, value in entries:
        # It could pass for another header, which has a hyphen there.
        if "_" not in name:
            key = name.upper().replace("-", "_")
            key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
            earlier = environ[key] + ("; " if name == "cookie" else ", ") if key in environ else ""
            environ[key] = earlier + value.decode("latin-1")
    client = environ.get("HTTP_SPIN_CLIENT_ADDR", "").rpartition(":")[0].strip("[]")
    return environ | {
        "REQUEST_METHOD": getattr(method, "value", type(method).__name__[len("Method_") :].upper()),
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "REQUEST_URI": target,
        "SERVER_NAME": host.hostname or "",
        "SERVER_PORT": str(host.port or (443 if secure else 80)),
        "SERVER_PROTOCOL": "HTTP/1.1",
        "HTTP_HOST": authority,
        "REMOTE_ADDR": client,
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https" if secure else "http",
        "wsgi.input": bodies.reader(bodies.pieces(request.consume())),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": True,
    }


class _Response:
    """Its head is sent with its first bytes, so that the application can change it until then."""

    def __init__(self, out: types.ResponseOutparam) -> None:
        self.out = out
        self.head: tuple[str, list[tuple[str, str]]] | None = None
        self.sent: tuple[types.OutgoingBody, OutputStream] | None = None

    def start(
        self, status: str, headers: list[tuple[str, str]], exc_info: object = None
    ) -> Callable[[bytes], None]:
        if self.sent and isinstance(exc_info, tuple):
            raise exc_info[1]
        self.head = status, headers
        return self.write

    def _begin(self) -> tuple[types.OutgoingBody, OutputStream]:
        if self.head is None:
            raise RuntimeError("the application did not call start_response")
        if self.sent is None:
            fields = types.Fields()
            for name, value in self.head[1]:
                try:
                    fields.append(name, value.encode("latin-1"))
                except Err as error:
                    # The server has its own headers for the connection.
                    if not isinstance(error.value, types.HeaderError_Forbidden):
                        raise RuntimeError(f"the header {name!r} is not valid") from None  # noqa: TRY004
            response = types.OutgoingResponse(fields)
            response.set_status_code(int(self.head[0].partition(" ")[0]))
            body = response.body()
            types.ResponseOutparam.set(self.out, Ok(response))
            self.sent = body, body.write()
        return self.sent

    def write(self, data: bytes) -> None:
        if data:
            bodies.write(self._begin()[1], data)

    def finish(self) -> None:
        body, stream = self._begin()
        stream.__exit__(None, None, None)
        # The server logs a wrong Content-Length, and one on a HEAD or a 304 is right.
        with suppress(Err):
            types.OutgoingBody.finish(body, None)

    def fail(self) -> None:
        """Answers 500, or if it is too late for that, lets the client see a broken transfer."""
        if self.sent:
            for resource in reversed(self.sent):
                resource.__exit__(None, None, None)
        else:
            self.start("500", [("content-type", "text/plain")])(b"Internal Server Error\n")
            self.finish()


def serve(
    load: Callable[[], WSGIApplication], request: types.IncomingRequest, out: types.ResponseOutparam
) -> None:
    """Answers `request` with the application that `load` gives."""
    response, pieces = _Response(out), None
    try:
        pieces = load()(_environ(request), response.start)
        for piece in pieces:
            response.write(piece)
        response.finish()
    except (Exception, SystemExit):  # noqa: BLE001 (an application may raise anything)
        traceback.print_exc()
        response.fail()
    finally:
        getattr(pieces, "close", lambda: None)()
