"""HTTP bodies, between Python's bytes and WASI's streams."""

import io
from collections.abc import Buffer, Iterator

from componentize_py_types import Err
from wit_world.imports.streams import OutputStream, StreamError_Closed
from wit_world.imports.types import IncomingBody

PIECE_BYTES = 65536


def pieces(body: IncomingBody) -> Iterator[bytes]:
    """The body as it arrives. One that is cut off raises ConnectionError."""
    with body, body.stream() as stream:
        while True:
            try:
                yield stream.blocking_read(PIECE_BYTES)
            except Err as error:
                if isinstance(error.value, StreamError_Closed):
                    return
                raise ConnectionError("the body was cut off") from None


def write(stream: OutputStream, data: bytes) -> None:
    """Writes all of `data`, or raises BrokenPipeError."""
    done = 0
    try:
        while done < len(data):
            if room := stream.check_write():
                stream.write(bytes(data[done : done + room]))
                done += room
            else:
                stream.blocking_flush()
    except Err:
        raise BrokenPipeError("the body was refused") from None


class _Raw(io.RawIOBase):
    def __init__(self, source: Iterator[bytes]) -> None:
        self.source, self.rest = filter(None, source), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        self.rest = self.rest or memoryview(next(self.source, b""))
        target = memoryview(buffer)
        length = min(len(target), len(self.rest))
        target[:length], self.rest = self.rest[:length], self.rest[length:]
        return length


def reader(source: Iterator[bytes]) -> io.BufferedReader:
    """A file that reads from `source` only as far as it is asked to."""
    return io.BufferedReader(_Raw(source))
