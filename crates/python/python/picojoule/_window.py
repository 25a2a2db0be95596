"""A stretch of a program, and its energy."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from . import _native
from ._command import filled
from ._errors import InputError, PicojouleWarning, tell, warnings_of


@dataclass(frozen=True)
class Source:
    """What one sensor, or a sum of sensors, measured. Its figures are `None` if `reason` says why."""

    name: str
    """One of NVML's readings, a meter's `KIND:PORT`, `cables + slot` or `all cards`."""
    point: str
    """What it sees: `board`, `cables`, `slot` or `wall`."""
    energy_j: float | None
    energy_low_j: float | None
    energy_high_j: float | None
    mean_w: float | None
    reason: str | None
    calibrated: bool
    shared: bool
    """Others' work may be in its figures."""


@dataclass(frozen=True)
class Card:
    """What one of several cards drew."""

    index: int
    name: str
    uuid: str
    energy_j: float | None
    sources: dict[str, Source]


def _sources(document: dict[str, Any]) -> dict[str, Source]:
    sources = {}
    for source in document["sources"]:
        low_j, high_j = source["interval_j"] or (None, None)
        sources[source["name"]] = filled(Source, source, energy_low_j=low_j, energy_high_j=high_j)
    return sources


def _card(document: dict[str, Any]) -> Card:
    sources = _sources(document)
    energy_j = sources[document["use"]].energy_j if document["use"] else None
    return filled(Card, document["gpu"], index=document["index"], energy_j=energy_j, sources=sources)


class Window:
    """A stretch of time whose energy is measured. `Bench.window` makes one, and a `with` block opens and closes it.

    Closing it waits for no sensor. The first look at a figure other than `time_s` does, until the sensors have
    reported the window's end, and it issues the window's warnings.
    """

    def __init__(self, name: str, open_now: Callable[[], _native.Window], synchronize: Callable[[], object]) -> None:
        self.name = name
        self._open_now = open_now
        self._synchronize = synchronize
        self._native: _native.Window | None = None
        self._data: dict[str, Any] | None = None

    def open(self) -> Window:
        """Opens it, where a `with` block does not fit, such as in a trainer's callbacks."""
        if self._native is not None:
            raise InputError("the window was opened before", "Make a new one with `Bench.window`.", "window-reused")
        self._synchronize()
        self._native = self._open_now()
        return self

    def close(self) -> None:
        """Closes it, once the GPU has finished its work."""
        native = self._opened()
        try:
            self._synchronize()
        finally:
            native.close()

    def __enter__(self) -> Window:
        return self.open()

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if kind is None:
            self.close()
            return
        # After a CUDA error, waiting for the GPU fails too, and must not hide the first error.
        with contextlib.suppress(RuntimeError):
            self.close()

    def _opened(self) -> _native.Window:
        if self._native is None:
            raise InputError("the window was never opened", "Use it in a `with` block.", "window-unopened")
        return self._native

    @property
    def time_s(self) -> float:
        """From its opening to its closing."""
        return self._opened().time_s()

    @property
    def data(self) -> dict[str, Any]:
        """The whole result, as plain values."""
        if self._data is None:
            self._data = {"name": self.name, **json.loads(self._opened().report())}
            tell(warnings_of(self._data))
        return self._data

    @property
    def sources(self) -> dict[str, Source]:
        """Every sensor by its name. For several cards: their sums, and the wall meters."""
        return _sources(self.data)

    @property
    def source(self) -> Source | None:
        """The one that the window's figures come from. `None` if it has none, and then `warnings` says why."""
        return self.sources.get(self.data["use"])

    @property
    def energy_j(self) -> float | None:
        """The energy of all the bench's cards, idle power included. `None` where it would be wrong."""
        return self.source.energy_j if self.source else None

    @property
    def energy_low_j(self) -> float | None:
        """The least that it can be, given how slow the sensor is. The sensor's gain error comes on top."""
        return self.source.energy_low_j if self.source else None

    @property
    def energy_high_j(self) -> float | None:
        """The most that it can be, in the same sense."""
        return self.source.energy_high_j if self.source else None

    @property
    def mean_w(self) -> float | None:
        """The energy over the time."""
        return self.source.mean_w if self.source else None

    @property
    def cards(self) -> tuple[Card, ...]:
        """Each card on its own, if the bench was opened on a list of them."""
        return tuple(map(_card, self.data["cards"]))

    @property
    def origin(self) -> str:
        """`hardware` or `simulated`."""
        return str(self.data["origin"])

    @property
    def warnings(self) -> tuple[PicojouleWarning, ...]:
        """Why a figure is missing, or may be off."""
        return warnings_of(self.data)

    def __repr__(self) -> str:
        try:
            energy = "no energy" if self.energy_j is None else f"{self.energy_j:.4g} J"
        except InputError as error:
            return f"<Window {self.name!r}: {error.cause}>"
        return f"<Window {self.name!r}: {energy} in {self.time_s:.4g} s, {self.origin}>"
