"""Runs picojoule's commands in this process, with keyword arguments as their flags."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, Union

from . import _native

Path = Union[str, "os.PathLike[str]"]
Gpus = Union[int, str, Iterable[Union[int, str]]]
T = TypeVar("T")

# CUDA runs in a process of its own, which is picojoule started again.
_native.set_program([sys.executable, os.path.join(os.path.dirname(os.path.abspath(__file__)), "__main__.py")])


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, (str, bytes))


def _word(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def joined(value: Any) -> str | None:
    """One value, or several between commas."""
    if value is None:
        return None
    return ",".join(map(_word, value)) if _is_several(value) else _word(value)


def gpus(choice: Gpus | None) -> str | None:
    """A comma at the end keeps a list of one card a list."""
    return f"{joined(choice)}," if _is_several(choice) else joined(choice)


def flags(**options: Any) -> list[str]:
    """`None` and `False` leave a flag out, `True` gives it alone, and a list repeats it."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [f"{flag}={_word(each)}" for each in (value if _is_several(value) else [value])]
    return words


def run(command: str, *files: Path, **options: Any) -> dict[str, Any]:
    """The document that the command prints with `--json`."""
    positional = ["--", *map(_word, files)] if files else []
    document: dict[str, Any] = json.loads(_native.run(["picojoule", command, *flags(**options), *positional]))
    return document


def filled(kind: type[T], document: Mapping[str, Any], **others: Any) -> T:
    """A data class, with the document's fields of the same names."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: others[name] if name in others else document[name] for name in names})
