"""A tenant's key-value stores."""

from collections.abc import Iterator
from contextlib import contextmanager

from componentize_py_types import Err
from wit_world.imports import atomics, store

from ._adapter import phase


class StoreError(Exception):
    """A bad key or store name, a value that is too large, or a full quota."""


class Store:
    """The store of this name. It needs no set-up."""

    def __init__(self, name: str) -> None:
        self.name = name

    @contextmanager
    def _opened(self) -> Iterator[store.Bucket]:
        phase.need_request("a key-value store")
        try:
            with store.open(self.name) as bucket:
                yield bucket
        except Err as error:
            cause = getattr(error.value, "value", "there can be no store of that name")
            raise StoreError(f"the store {self.name!r}: {cause}") from None

    def get(self, key: str) -> bytes | None:
        """The key's value, or None if it is missing."""
        with self._opened() as bucket:
            return bucket.get(key)

    def set(self, key: str, value: bytes | str) -> None:
        """Stores bytes, or text as UTF-8, and returns once that is on disk."""
        with self._opened() as bucket:
            bucket.set(key, value.encode() if isinstance(value, str) else bytes(memoryview(value)))

    def delete(self, key: str) -> None:
        """Deletes the key, if it is there."""
        with self._opened() as bucket:
            bucket.delete(key)

    def increment(self, key: str, by: int = 1) -> int:
        """Adds to a counter atomically, and gives the sum."""
        with self._opened() as bucket:
            return atomics.increment(bucket, key, by)

    def __contains__(self, key: str) -> bool:
        with self._opened() as bucket:
            return bucket.exists(key)

    def keys(self, prefix: str = "") -> Iterator[str]:
        """The keys that begin with `prefix`, in order."""
        if prefix and prefix in self:
            yield prefix
        # Berth's cursor is the key before the page, so a listing can begin at its prefix.
        cursor = prefix or None
        while True:
            with self._opened() as bucket:
                page = bucket.list_keys(cursor)
            yield from (key for key in page.keys if key.startswith(prefix))
            cursor = page.cursor
            if cursor is None or not cursor.startswith(prefix):
                return
