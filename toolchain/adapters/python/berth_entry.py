"""What componentize-py imports when it builds a project, and calls for each request."""

from berth._adapter import project, wsgi
from wit_world import exports
from wit_world.imports.types import IncomingRequest, ResponseOutparam

PROJECT = project.build()


class IncomingHandler(exports.IncomingHandler):
    """The entry point, which componentize-py finds by its name."""

    def handle(self, request: IncomingRequest, response_out: ResponseOutparam) -> None:
        """Answers one request."""
        wsgi.serve(PROJECT.for_request, request, response_out)
