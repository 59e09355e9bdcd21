"""R's saved objects, as "Serialization Formats" in the manual R Internals lays them out.

A workspace often holds fitted models and functions beside its data. Python's readers stop at those, so this
one passes over whatever is not data. It evaluates nothing.
"""

import bz2
import gzip
import io
import lzma
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from ipdma.errors import DataError

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_HAS_ATTRIBUTES, _HAS_TAG, _LATIN_1, _UTF_8 = 1 << 9, 1 << 10, 1 << 14, 1 << 15
_NA_INTEGER = -(2**31)


class _Kind(IntEnum):
    SYMBOL, PAIRS, FUNCTION, ENVIRONMENT, PROMISE, CALL, SPECIAL, BUILTIN, TEXT, LOGICAL = range(1, 11)
    INTEGER, REAL, COMPLEX, TEXTS, DOTS = range(13, 18)
    LIST, EXPRESSIONS, BYTE_CODE, POINTER, WEAK_REFERENCE, RAW, S4 = range(19, 26)
    COMPACT, PAIRS_WITH_ATTRIBUTES, CALL_WITH_ATTRIBUTES = range(238, 241)
    REPEAT, REPEATED = 243, 244
    PERSISTENT, PACKAGE, NAMESPACE = range(247, 250)
    REFERENCE = 255


_LINKED = {_Kind.PAIRS, _Kind.FUNCTION, _Kind.PROMISE, _Kind.CALL, _Kind.DOTS}
_LINKED_IN_BYTE_CODE = {_Kind.PAIRS, _Kind.CALL, _Kind.PAIRS_WITH_ATTRIBUTES, _Kind.CALL_WITH_ATTRIBUTES}
# NULL, the global environment and the like.
_WITHOUT_CONTENT = {241, 242, 250, 251, 252, 253, 254}


@dataclass(frozen=True)
class RObject:
    value: Any = None
    """An array, in which NA is NaN or None; a list of objects; or None for what is not data."""
    attributes: dict[str, "RObject"] = field(default_factory=dict)
    is_logical: bool = False

    def attribute(self, name: str) -> list[Any]:
        """Its elements, or none."""
        value = self.attributes.get(name, RObject()).value
        return [] if value is None else list(value)

    def named(self) -> list[tuple[str, Any]]:
        return list(zip(self.attribute("names"), [] if self.value is None else self.value, strict=False))


def read_r_object(path: Path) -> RObject:
    """A workspace comes as a named list."""
    with path.open("rb") as file:
        opener = _OPENERS.get(file.read(2), open)
    with opener(path, "rb") as file:
        start = file.read(2)
        if start == b"RD":
            start = file.read(5)[3:]
        if start != b"X\n":
            raise DataError(f"{path.name} is not as R saves data by default. Save it again with `saveRDS`.")
        return _Stream(io.BufferedReader(file)).item()


class _Stream:
    def __init__(self, file: io.BufferedReader) -> None:
        self._read = file.read
        self._seen: list[RObject] = []
        version, _, _ = (self._integer() for _ in range(3))
        self._native = self._bytes().decode() if version > 2 else "utf-8"

    def item(self, flags: int | None = None) -> RObject:
        flags = self._integer() if flags is None else flags
        kind = flags & 255
        if kind in _WITHOUT_CONTENT:
            return RObject()
        if kind in _LINKED:
            return self._linked(flags)
        match kind:
            case _Kind.REFERENCE:
                return self._seen[(flags >> 8 or self._integer()) - 1]
            case _Kind.SYMBOL:
                self._seen.append(RObject(np.array([self._text()], object)))
                return self._seen[-1]
            case _Kind.PERSISTENT | _Kind.PACKAGE | _Kind.NAMESPACE:
                self._integer()
                self._content(_Kind.TEXTS)
                self._seen.append(RObject())
                return RObject()
            case _Kind.ENVIRONMENT:
                self._integer()
                self._seen.append(RObject())
                self._items(4)
                return RObject()
            case _Kind.COMPACT:
                return _expanded(*self._items(3))
        value = self._content(kind)
        attributes = dict(self.item().named()) if flags & _HAS_ATTRIBUTES else {}
        return RObject(value, attributes, is_logical=kind == _Kind.LOGICAL)

    def _content(self, kind: int) -> Any:
        match kind:
            case _Kind.LOGICAL | _Kind.INTEGER:
                numbers = np.frombuffer(self._bytes(4), ">i4")
                return np.where(numbers == _NA_INTEGER, np.nan, numbers)
            case _Kind.REAL:
                return np.frombuffer(self._bytes(8), ">f8").astype(float)
            case _Kind.TEXTS:
                return np.array([self._text() for _ in range(self._integer())], object)
            case _Kind.LIST | _Kind.EXPRESSIONS:
                return self._items(self._integer())
            case _Kind.SPECIAL | _Kind.BUILTIN | _Kind.RAW | _Kind.COMPLEX | _Kind.TEXT:
                self._bytes(16 if kind == _Kind.COMPLEX else 1)
            case _Kind.POINTER | _Kind.WEAK_REFERENCE:
                self._seen.append(RObject())
                self._items(2 if kind == _Kind.POINTER else 0)
            case _Kind.BYTE_CODE:
                self._integer()
                self._skip_byte_code()
            case _ if kind != _Kind.S4:
                raise ValueError("it is damaged")
        return None

    def _integer(self) -> int:
        return struct.unpack(">i", self._read(4))[0]

    def _bytes(self, each: int = 1) -> bytes:
        size = each * max(self._integer(), 0)
        return self._read(size)

    def _items(self, count: int) -> list[RObject]:
        return [self.item() for _ in range(count)]

    def _text(self) -> str | None:
        flags, size = struct.unpack(">ii", self._read(8))
        # To R, Latin-1 means Windows-1252.
        encoding = "utf-8" if flags & _UTF_8 else "cp1252" if flags & _LATIN_1 else self._native
        return None if size < 0 else self._read(size).decode(encoding, "backslashreplace")

    def _linked(self, flags: int) -> RObject:
        """A chain of pairs as a named list. Code is stored in such chains too."""
        is_data, names, items = flags & 255 == _Kind.PAIRS, [], []
        while flags & 255 in _LINKED:
            if flags & _HAS_ATTRIBUTES:
                self.item()
            tag = self.item().value if flags & _HAS_TAG else None
            names.append(None if tag is None else tag[0])
            items.append(self.item())
            flags = self._integer()
        items.append(self.item(flags))
        return RObject(items, {"names": RObject(names)}) if is_data else RObject()

    def _skip_byte_code(self) -> None:
        self.item()
        for _ in range(self._integer()):
            if (kind := self._integer()) == _Kind.BYTE_CODE:
                self._skip_byte_code()
            else:
                self._skip_constant(kind)

    def _skip_constant(self, kind: int) -> None:
        if kind == _Kind.REPEATED:
            _, kind = self._integer(), self._integer()
        if kind == _Kind.REPEAT:
            self._integer()
        elif kind in _LINKED_IN_BYTE_CODE:
            self._items(1 if kind in _LINKED else 2)
            self._skip_constant(self._integer())
            self._skip_constant(self._integer())
        else:
            self.item()


def _expanded(form: RObject, state: RObject, attributes: RObject) -> RObject:
    """R keeps some vectors in short: 1:n, numbers that are to become text, or another vector in a wrapper."""
    name, value = form.value[0].value[0], None
    if name in ("compact_intseq", "compact_realseq"):
        size, first, step = state.value
        value = first + step * np.arange(size)
    elif name == "deferred_string":
        value = np.array([None if np.isnan(x) else f"{x:.15g}" for x in state.value[0].value], object)
    elif name.startswith("wrap_"):
        value = state.value[0].value
    return RObject(value, dict(attributes.named()), is_logical=name == "wrap_logical")
