"""Fingerprints of settings, files and code."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

PACKAGE = Path(__file__).parents[1]


def plain(value: Any, for_path: Callable[[Path], Any]) -> Any:
    """Settings as JSON values, in their order, with `for_path` of each file."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        value = {fields[key].alias or key: item for key, item in value}
    if isinstance(value, dict):
        return {str(key): plain(item, for_path) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value)
    if isinstance(value, list | tuple):
        return [plain(item, for_path) for item in value]
    if isinstance(value, Path):
        return for_path(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def tree_digest(folder: Path, paths: Iterable[Path]) -> str:
    return digest([(str(p.relative_to(folder)), file_digest(p)) for p in sorted(paths) if p.is_file()])


@cache
def package_digest() -> str:
    """ipdma's code, as this process loaded it."""
    return tree_digest(PACKAGE, PACKAGE.rglob("*.py"))
