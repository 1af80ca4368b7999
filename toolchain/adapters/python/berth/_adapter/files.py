"""Keeps the project's, its packages' and Python's own files in memory, and lets them be read.

The folders of the build are gone when a request runs. Without this, a module that is imported late,
a template or a package's data would be missing.
"""

import builtins
import errno
import io
import os
import stat
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any, Self

from . import phase

PROJECT = "/app"
# When every kept file was last changed, as far as a cache can tell.
BUILT = int(time.time())
# What only a request has.
GRANTED = ("/assets/", "/tmp/")

# A file is its length and its compressed contents, and a folder is its names.
_files: dict[str, tuple[int, bytes]] = {}
_folders: dict[str, list[str]] = {}


def keep(source: str, place: str, unwanted: Callable[[str], bool]) -> None:
    """Makes the folder `source` appear at `place`."""
    entries = sorted(os.scandir(source), key=lambda entry: entry.name)
    entries = [entry for entry in entries if not unwanted(entry.name)]
    for entry in entries:
        if entry.is_dir():
            keep(entry.path, f"{place}/{entry.name}", unwanted)
        else:
            with open(entry, "rb") as file:
                contents = file.read()
            _files[f"{place}/{entry.name}"] = len(contents), zlib.compress(contents, 1)
    _folders[place] = [entry.name for entry in entries]


def below(place: str) -> list[str]:
    """The paths of the files below a folder."""
    return [path for path in _files if path.startswith(f"{place}/")]


def _status(path: str, **_: object) -> os.stat_result:
    mode, size = (stat.S_IFREG, _files[path][0]) if path in _files else (stat.S_IFDIR, 0)
    return os.stat_result((mode | 0o555, 0, 0, 1, 0, 0, size, BUILT, BUILT, BUILT))


def _list(path: str) -> list[str]:
    if path in _files:
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
    return list(_folders[path])


class _Entry:
    """What `os.scandir` gives."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, f"{folder}/{name}"

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: object) -> bool:
        return self.path in _folders

    def is_file(self, **_: object) -> bool:
        return self.path in _files

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **_: object) -> os.stat_result:
        return _status(self.path)


class _Scan:
    def __init__(self, path: str) -> None:
        self.entries = iter([_Entry(path, name) for name in _list(path)])

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Entry:
        return next(self.entries)

    def close(self, *_: object) -> None:
        """Nothing is open."""

    __enter__, __exit__ = __iter__, close


def _open(
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    **_: object,
) -> io.IOBase:
    if path in _folders or set(mode) & set("wax+"):
        code = errno.EISDIR if path in _folders else errno.EROFS
        raise OSError(code, os.strerror(code), path)
    contents = io.BytesIO(zlib.decompress(_files[path][1]))
    contents.name = path
    return (
        contents
        if "b" in mode
        else io.TextIOWrapper(contents, encoding or "utf-8", errors, newline)
    )


class _Overlay:
    """Takes a function's place. Like that one, it does not become a method when it is put in a class."""

    def __init__(self, ours: Callable[..., object], real: Callable[..., object]) -> None:
        self.ours, self.real = ours, real

    def __call__(self, *arguments: Any, **options: Any) -> object:  # noqa: ANN401
        if arguments and isinstance(arguments[0], str | os.PathLike):
            path = os.path.normpath(os.path.join(PROJECT, os.fsdecode(arguments[0])))
            if path in _files or path in _folders:
                return self.ours(path, *arguments[1:], **options)
            if f"{path}/".startswith(GRANTED):
                phase.need_request(path)
        return self.real(*arguments, **options)


def mount() -> None:
    """Puts the kept files before the real ones. The project is the working folder."""
    posix, raw = sys.modules["posix"], sys.modules["_io"]
    for ours, name, modules in [
        (_status, "stat", [os, posix]),
        (_status, "lstat", [os, posix]),
        (_list, "listdir", [os, posix]),
        (_Scan, "scandir", [os, posix]),
        (_open, "open", [builtins, io, raw]),
        (lambda path: _open(path, "rb"), "open_code", [io, raw]),
    ]:
        overlay = _Overlay(ours, getattr(modules[0], name))  # type: ignore[arg-type]
        for module in modules:
            setattr(module, name, overlay)
    os.getcwd = lambda: PROJECT
    # It has its own name for `open`, and gives tracebacks their lines.
    vars(__import__("tokenize"))["_builtin_open"] = builtins.open
