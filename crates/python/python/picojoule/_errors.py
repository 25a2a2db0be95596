"""picojoule's errors and warnings, each with the code that the command prints."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any

_BAD_INPUT = 2
_SYSTEM_FAILURE = 3


class Error(Exception):
    """Why picojoule failed: the `cause`, the `remedy`, and a `code` that stays the same between releases."""

    def __init__(self, cause: str, remedy: str, code: str) -> None:
        super().__init__(cause, remedy, code)
        self.cause = cause
        self.remedy = remedy
        self.code = code

    def __str__(self) -> str:
        return f"{self.cause}\nremedy: {self.remedy}\ncode: {self.code}"


class InputError(Error, ValueError):
    """An argument or a file is at fault."""


class HardwareError(Error, RuntimeError):
    """The GPU, a meter or the system has failed."""


class PicojouleWarning(UserWarning):
    """Why a figure is missing, or may be off: the `text`, and a `code` that stays the same between releases."""

    def __init__(self, text: str, code: str = "uncoded") -> None:
        super().__init__(text, code)
        self.text = text
        self.code = code

    def __str__(self) -> str:
        return self.text


def of_status(status: int, cause: str, remedy: str, code: str) -> Error:
    """The exception for what would end the command with this exit status."""
    kinds: dict[int, type[Error]] = {_BAD_INPUT: InputError, _SYSTEM_FAILURE: HardwareError}
    return kinds.get(status, Error)(cause, remedy, code)


def warnings_of(document: dict[str, Any]) -> tuple[PicojouleWarning, ...]:
    return tuple(map(PicojouleWarning, document.get("warnings", ()), document.get("warning_codes", ())))


def tell(doubts: Iterable[PicojouleWarning]) -> None:
    """Issues each as a warning about the user's line."""
    ours = os.path.dirname(__file__) + os.sep
    frame = sys._getframe()
    level = 1
    while frame.f_back and (frame.f_code.co_filename.startswith(ours) or "contextlib" in frame.f_code.co_filename):
        frame = frame.f_back
        level += 1
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=level)
