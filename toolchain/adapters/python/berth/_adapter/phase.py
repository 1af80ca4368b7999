"""Tells the build, whose memory becomes the artifact, from a request."""

building = True


class NeedsRequest(BaseException):
    """Stops an import that uses what only a request has. No `except Exception` catches it."""


def need_request(what: str) -> None:
    """Call it before using `what`."""
    if building:
        raise NeedsRequest(f"it uses {what}")
