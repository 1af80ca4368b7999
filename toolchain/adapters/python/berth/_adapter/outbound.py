"""Sends what `http.client` writes through wasi:http, since the sandbox's Python has no TLS.

That covers `urllib`, and with a little more `urllib3` and `requests`.
"""

import http.client
import importlib
import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, types

from . import bodies, no_ssl, phase


class _Socket:
    """Gathers one request, and makes it when the response is asked for."""

    def __init__(self, secure: bool, authority: str, timeout: object) -> None:
        self.secure, self.authority, self.timeout = secure, authority, timeout
        self.written = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self.written.write(data)

    def settimeout(self, timeout: object) -> None:
        self.timeout = timeout

    def close(self) -> None:
        """The response holds all that is open."""

    def makefile(self, *_: object) -> io.BufferedReader:
        phase.need_request("the network")
        try:
            response = self._exchange()
        except Err as error:
            name = type(error.value).__name__.removeprefix("ErrorCode_")
            kind = TimeoutError if "Timeout" in name else ConnectionError
            raise kind(f"the request to {self.authority} failed: {name}") from None
        status = response.status()
        lines = [f"HTTP/1.1 {status} {http.client.responses.get(status, '')}".encode()]
        with response.headers() as headers:
            lines += [name.encode() + b": " + value for name, value in headers.entries()]
        head = b"\r\n".join([*lines, b"connection: close", b"", b""])
        return bodies.reader(chain([head], bodies.pieces(response.consume())))

    def _exchange(self) -> types.IncomingResponse:
        self.written.seek(0)
        method, target, _ = self.written.readline().decode("latin-1").split(" ")
        headers, fields = http.client.parse_headers(self.written), types.Fields()
        for name, value in headers.items():
            # The server has its own headers for the connection.
            with suppress(Err):
                fields.append(name, value.encode("latin-1"))
        request, options = types.OutgoingRequest(fields), types.RequestOptions()
        request.set_method(types.Method_Other(method))
        request.set_scheme(types.Scheme_Https() if self.secure else types.Scheme_Http())
        request.set_authority(self.authority)
        request.set_path_with_query(target)
        if isinstance(self.timeout, int | float):
            options.set_connect_timeout(int(self.timeout * 1e9))
            options.set_first_byte_timeout(int(self.timeout * 1e9))
            options.set_between_bytes_timeout(int(self.timeout * 1e9))
        chunked = "chunked" in headers.get("transfer-encoding", "")
        content = b"".join(self._chunks()) if chunked else self.written.read()
        body = request.body() if content else None
        with outgoing_handler.handle(request, options) as pending:
            # If the body is refused, the response says why.
            with suppress(BrokenPipeError, Err):
                if body:
                    with body.write() as stream:
                        bodies.write(stream, content)
                    types.OutgoingBody.finish(body, None)
            with pending.subscribe() as arrival:
                arrival.block()
            taken = pending.get()
        assert isinstance(taken, Ok), "it is there, and is taken once"
        if isinstance(taken.value, Err):
            raise taken.value
        return taken.value.value

    def _chunks(self) -> Iterator[bytes]:
        while length := int(self.written.readline(), 16):
            yield self.written.read(length + 2)[:length]


def _connect(self: http.client.HTTPConnection) -> None:
    host = f"[{self.host}]" if ":" in self.host else self.host.encode("idna").decode()
    authority = host if self.port == self.default_port else f"{host}:{self.port}"
    self.sock = _Socket(self.default_port == 443, authority, self.timeout)


def _secure(plain: Any) -> type:  # noqa: ANN401
    """A connection class for HTTPS. It takes no options for TLS: the server checks the certificate."""

    def init(self: object, host: str, port: int | None = None, **options: object) -> None:
        plain.__init__(
            self, host, port, **{key: options[key] for key in options.keys() & {"timeout"}}
        )

    members = {"__init__": init, "default_port": 443, "is_verified": True, "_context": None}
    return type("HTTPSConnection", (plain,), members)


def install() -> None:
    """Call it before anything imports `urllib.request`, which looks for HTTPSConnection."""
    http.client.HTTPConnection.connect = _connect  # type: ignore[method-assign]
    vars(http.client)["HTTPSConnection"] = _secure(http.client.HTTPConnection)
    vars(http.client)["_create_https_context"] = lambda _: None
    # These do best when they find that there is no `ssl`.
    for name in ["urllib.request", "urllib3", "requests"]:
        with suppress(ImportError):
            importlib.import_module(name)
    sys.modules["ssl"] = no_ssl
    urllib3: Any = sys.modules.get("urllib3")
    if urllib3:
        plain = urllib3.connection.HTTPConnection
        plain.connect, plain.is_connected = _connect, False
        urllib3.HTTPSConnectionPool.ConnectionCls = _secure(plain)
