"""What Berth offers a Python function: `from berth import kv`."""

from ._store import Store, StoreError

__all__ = ["Store", "StoreError", "kv"]

kv = Store("default")
