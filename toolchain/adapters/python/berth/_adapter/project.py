"""Imports the project at build time, and again for a request whose variables would change the result."""

import importlib
import inspect
import os
import random
import sys
import traceback
import weakref
from collections.abc import Iterator
from typing import Any, cast
from wsgiref.types import WSGIApplication

from . import files, imports, outbound, phase

# Where componentize-py puts the folder that Berth has prepared.
STAGED = "/1"
# Berth shows what is between two of these, and none of the tool's own words.
MARK = "--berth--"
UNUSED = {"test", "idlelib", "tkinter", "turtledemo", "ensurepip", "pydoc_data", "venv", "_pyrepl"}
# Web frameworks import these in the middle of a request, which would compile them every time.
USUAL = ["encodings.ascii", "encodings.idna", "encodings.latin_1", "mimetypes", "_strptime"]
NAMES = ["app", "application", "create_app()"]


class _Watched(dict[bytes, bytes]):
    """The environment during the build: it is empty, and notes what is asked of it."""

    def __init__(self) -> None:
        self.asked: set[bytes] = set()
        self.listed = False

    def __missing__(self, name: bytes) -> bytes:
        self.asked.add(name)
        raise KeyError(name)

    def __iter__(self) -> Iterator[bytes]:
        self.listed = True
        return super().__iter__()


class Project:
    """The application that `main`, which is `module` or `module:name`, stands for."""

    def __init__(self, main: str) -> None:
        self.module, _, self.name = main.partition(":")
        self.generators = _track_generators()
        self.environment = _Watched()
        vars(os.environ)["_data"] = vars(os.environb)["_data"] = self.environment
        imports.preload(self.module, set())
        self.environment.asked.clear()
        self.environment.listed = False
        self.app: WSGIApplication | None = None
        try:
            self.app = self._load()
        except (Exception, SystemExit, phase.NeedsRequest) as error:
            if not self._may_work_later(error):
                raise
            cause = traceback.format_exception_only(error)[-1]
            with open(f"{STAGED}/note", "w", encoding="utf-8") as note:
                note.write(
                    f"{self.module} cannot be imported without a request, so each one imports it. It stopped at {cause}"
                )
        self.asked, self.listed = set(self.environment.asked), self.environment.listed
        self.own = dict(self.environment)

    def _may_work_later(self, error: BaseException) -> bool:
        mistakes = (SyntaxError, ImportError, NameError, imports.BuildError)
        # Flask asks for its own settings in every application.
        asked = any(not name.startswith(b"FLASK_") for name in self.environment.asked)
        curious = (asked or self.environment.listed) and not isinstance(error, mistakes)
        return curious or isinstance(error, phase.NeedsRequest)

    def _load(self) -> WSGIApplication:
        module = importlib.import_module(self.module)
        for name in [self.name] if self.name else NAMES:
            found = getattr(module, name.removesuffix("()"), None)
            if callable(found):
                app = found() if name.endswith("()") else found
                if any(map(inspect.iscoroutinefunction, [app, type(app).__call__])):
                    raise imports.BuildError(f"{name} is an ASGI application, and not a WSGI one")
                return cast(WSGIApplication, app)
        wanted = self.name or " or ".join(NAMES)
        raise imports.BuildError(f"{self.module} has no WSGI application named {wanted}")

    def for_request(self) -> WSGIApplication:
        """The application as it would be, had it been imported with this request's variables."""
        phase.building = False
        for generator in list(self.generators):
            generator.seed()
        given = {name for name, value in self.environment.items() if self.own.get(name) != value}
        if self.app is None or given & self.asked or (given and self.listed):
            imports.forget_project()
            return self._load()
        return self.app


def _track_generators() -> weakref.WeakSet[random.Random]:
    """Collects those that seed themselves, which would else give every request the same numbers."""
    generators, seed = weakref.WeakSet([vars(random)["_inst"]]), random.Random.seed

    def tracked(self: random.Random, a: Any = None, version: int = 2) -> None:  # noqa: ANN401
        (generators.add if a is None else generators.discard)(self)
        seed(self, a, version)

    random.Random.seed = tracked  # type: ignore[method-assign]
    return generators


def _describe(error: BaseException) -> str:
    if isinstance(error, imports.BuildError):
        return str(error)
    report = traceback.TracebackException.from_exception(error)
    shown = (f"{files.PROJECT}/", f"{imports.PACKAGES}/")
    report.stack[:] = [frame for frame in report.stack if frame.filename.startswith(shown)]
    return "".join(report.format()).replace(f'"{files.PROJECT}/', '"')


def build() -> Project:
    """Prepares all that does not depend on a request."""
    with open(f"{STAGED}/main", encoding="utf-8") as file:
        main = file.read()
    files.keep("/python", "/python", lambda name: name in UNUSED or name == "__pycache__")
    files.keep(f"{STAGED}/project", files.PROJECT, lambda _: False)
    files.keep("/2", imports.PACKAGES, lambda name: name.endswith((*imports.NATIVE, ".pyi", ".c")))
    files.mount()
    imports.set_up()
    outbound.install()
    for name in USUAL:
        importlib.import_module(name)
    try:
        return Project(main)
    except BaseException as error:
        print(MARK, _describe(error), MARK, sep="\n", file=sys.stderr)
        raise
