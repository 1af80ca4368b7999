"""A wasi:http 0.2 function that greets, counts and echoes."""

from collections.abc import Iterable, Iterator

from componentize_py_types import Err, Ok
from wit_world import exports
from wit_world.imports.streams import StreamError_Closed
from wit_world.imports.types import (
    Fields,
    IncomingRequest,
    Method_Get,
    Method_Post,
    OutgoingBody,
    OutgoingResponse,
    ResponseOutparam,
)

# The most that WASI lets one blocking write carry.
CHUNK_BYTES = 4096

# Every request gets a fresh sandbox, so this never passes 1.
requests = 0


class IncomingHandler(exports.IncomingHandler):
    """The entry point, which componentize-py finds by its name."""

    def handle(self, request: IncomingRequest, response_out: ResponseOutparam) -> None:
        """Answers one request."""
        global requests
        path = (request.path_with_query() or "/").partition("?")[0]
        match request.method(), path:
            case Method_Get(), "/":
                respond(response_out, 200, [b"Hello from Python!\n"])
            case Method_Get(), "/count":
                requests += 1
                respond(response_out, 200, [b"%d\n" % requests])
            case Method_Post(), "/echo":
                respond(response_out, 200, read_body(request))
            case _:
                respond(response_out, 404, [b"Not found\n"])


def read_body(request: IncomingRequest) -> Iterator[bytes]:
    """Yields the request's body as it arrives."""
    with request.consume() as body, body.stream() as stream:
        while True:
            try:
                yield stream.blocking_read(CHUNK_BYTES)
            except Err as error:
                if isinstance(error.value, StreamError_Closed):
                    return
                raise


def respond(out: ResponseOutparam, status: int, chunks: Iterable[bytes]) -> None:
    """Sends the head, then streams chunks of at most CHUNK_BYTES as the body."""
    response = OutgoingResponse(Fields.from_list([("content-type", b"text/plain")]))
    response.set_status_code(status)
    body = response.body()
    ResponseOutparam.set(out, Ok(response))
    with body.write() as stream:
        for chunk in chunks:
            stream.blocking_write_and_flush(chunk)
    OutgoingBody.finish(body, None)
