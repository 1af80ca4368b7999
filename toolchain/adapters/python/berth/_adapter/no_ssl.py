"""Stands in for `ssl`, which many packages import only to hand a context to `urllib`.

The server makes the connections and checks the certificates. So a context changes nothing, and what
would need a real one raises an error.
"""

from typing import NoReturn

CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)


class SSLError(OSError):
    pass


class SSLContext:
    check_hostname, verify_mode = True, CERT_REQUIRED

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def load_verify_locations(self, *_: object, **__: object) -> None:
        """The server has its own authorities."""

    def wrap_socket(self, *_: object, **__: object) -> NoReturn:
        raise SSLError("the sandbox has no TLS of its own; use urllib, urllib3 or requests")

    wrap_bio = load_cert_chain = wrap_socket


create_default_context = SSLContext


class _Inert(type):
    """A class such as `Purpose` or `TLSVersion`, with whatever members it is asked for."""

    def __getattr__(cls, name: str) -> str:
        if not name[0].isupper():
            raise AttributeError(name)
        return name


def __getattr__(name: str) -> object:
    """Makes the other errors, constants and classes, which packages name when they are imported."""
    if name.endswith("Error"):
        return globals().setdefault(name, type(name, (SSLError,), {}))
    if name.startswith(("PROTOCOL_", "OP_", "VERIFY_", "HAS_")):
        return 0
    if name[0].isupper() and not name.isupper():
        return globals().setdefault(name, _Inert(name, (), {}))
    raise AttributeError(f"the sandbox's ssl has no {name}")
