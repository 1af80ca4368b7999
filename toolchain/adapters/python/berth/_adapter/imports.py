"""Imports at build time what the project may import later, and names what cannot be imported."""

import ast
import csv
import importlib
import importlib.machinery
import os
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType

from . import files
from .files import PROJECT

PACKAGES = "/site-packages"
NATIVE = (".so", ".pyd", ".dylib")


class BuildError(Exception):
    """Its text is all that the developer needs to see."""


class _MissingNative:
    """The last finder. Where a package has a native extension, it says so, and the package may cope."""

    def __init__(self) -> None:
        self.owners = dict(_native_modules())

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.owners:
            text = f"the package {self.owners[name]} needs the native extension {name}"
            raise ModuleNotFoundError(f"{text}, which cannot work in the sandbox", name=name)


def _native_modules() -> Iterator[tuple[str, str]]:
    for record in files.below(PACKAGES):
        if record.endswith(".dist-info/RECORD") and record.count("/") == 3:
            with open(record, newline="") as lines:
                paths = [row[0] for row in csv.reader(lines) if row and row[0].endswith(NATIVE)]
            for path in paths:
                folder, name = os.path.split(path)
                module = os.path.join(folder, name.partition(".")[0]).replace("/", ".")
                yield module, record.split("/")[2].partition("-")[0]


@cache
def _code(path: str) -> CodeType:
    with open(path, "rb") as file:
        return compile(file.read(), path, "exec", dont_inherit=True)


def set_up() -> None:
    """Has imports come from the kept files. The project's are compiled once, however often they run."""
    loader = importlib.machinery.SourceFileLoader
    load = loader.get_code

    def get_code(self: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
        return _code(self.path) if self.path.startswith(f"{PROJECT}/") else load(self, name)

    loader.get_code = get_code  # type: ignore[method-assign, assignment]
    sys.dont_write_bytecode = True
    sys.path[:] = [PROJECT, "/python", PACKAGES]
    sys.meta_path.append(_MissingNative())


def _own_file(module: str) -> str | None:
    stem = f"{PROJECT}/{module.replace('.', '/')}"
    return next(filter(os.path.isfile, [f"{stem}/__init__.py", f"{stem}.py"]), None)


def _named(node: ast.AST, package: str, sure: bool) -> Iterator[tuple[str, int, bool]]:
    """Each module that the code names, with its line and whether the code counts on it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, node.lineno, sure) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = package.rsplit(".", node.level - 1)[:1] if node.level else []
        module = ".".join(filter(None, [*base, node.module]))
        yield module, node.lineno, sure
        yield from ((f"{module}.{alias.name}", node.lineno, False) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from _named(child, package, sure and not isinstance(node, ast.Try | ast.If))


def preload(module: str, seen: set[str]) -> None:
    """Compiles a module of the project and those that it names, and imports all else that they name."""
    path = _own_file(module)
    if module in seen or path is None:
        return
    seen.add(module)
    preload(module.rpartition(".")[0], seen)
    _code(path)
    with open(path, "rb") as file:
        tree = ast.parse(file.read(), path)
    package = module if path.endswith("/__init__.py") else module.rpartition(".")[0]
    for name, line, sure in _named(tree, package, True):
        top = name.partition(".")[0]
        if not top or _own_file(top) or os.path.isdir(f"{PROJECT}/{top}") and _own_file(name):
            preload(name, seen)
            continue
        try:
            importlib.import_module(name)
        except Exception as error:  # noqa: BLE001 (a module may raise anything)
            if sure:
                where = f"{path.removeprefix(f'{PROJECT}/')}, line {line}"
                raise BuildError(f"{where}: cannot import {name}: {_cause(error)}") from None


def _cause(error: BaseException) -> str:
    """A package may hide its missing extension behind an error of its own."""
    cause: BaseException | None = error
    while cause and "native extension" not in str(cause):
        cause = cause.__cause__ or cause.__context__
    if cause or not isinstance(error, ModuleNotFoundError) or not error.name:
        return str(cause or repr(error))
    if error.name.partition(".")[0] in sys.stdlib_module_names:
        return f"Python has no module {error.name} in the sandbox"
    return f"{error}; is it in requirements.txt?"


def forget_project() -> None:
    """Makes the next import of each of the project's modules run it again."""
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(f"{PROJECT}/"):
            del sys.modules[name]
