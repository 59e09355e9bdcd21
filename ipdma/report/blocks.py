"""The pieces that a report is made of.

Every string here is plain text, whoever wrote it, and stays text in each format. So it is safe to put a
user's label in an f-string. The only markup is what `ref` and `cite` return.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas as pd

MIME = "application/vnd.ipdma+json"
MARK = re.compile("\ufdd0([a-z]+)-([^\ufdd0\ufdd1]*)\ufdd1")


def mark(kind: str, argument: str) -> str:
    """Markup between two Unicode noncharacters, which no user's text holds."""
    return f"\ufdd0{kind}-{argument}\ufdd1"


def ref(kind: Literal["tbl", "fig"], name: str) -> str:
    """A cross-reference such as "Table S3", for use inside any block's text."""
    return mark(kind, name)


def cite(*keys: str) -> str:
    """A citation of entries in the bibliography."""
    return mark("cite", ",".join(keys))


@dataclass(frozen=True, eq=False)
class Block:
    covers: Sequence[str] = field(default=(), kw_only=True)
    """The reporting topics that this block addresses; the checklists map them to their items."""

    def __post_init__(self) -> None:
        name = getattr(self, "name", None)
        if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
            raise ValueError(f"{name!r} names a file, so it may hold only letters, digits, _ and -")

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        """A view for Jupyter and, under `MIME`, the whole block: reports are made from that alone."""
        from ipdma.report.display import mime_bundle

        return mime_bundle(self)


@dataclass(frozen=True, eq=False)
class Text(Block):
    text: str


@dataclass(frozen=True, eq=False)
class Bullets(Block):
    items: Sequence[str]


@dataclass(frozen=True, eq=False)
class Heading(Block):
    """A subsection of the stage. With `new_page`, it starts a page."""

    text: str
    new_page: bool = False


@dataclass(frozen=True, eq=False)
class Verbatim(Block):
    """Lines in a fixed-width font, such as a model's equation."""

    text: str


@dataclass(frozen=True, eq=False)
class Method(Block):
    """A paragraph for the Methods section, on what this stage really did."""

    heading: str
    text: str


@dataclass(frozen=True, eq=False)
class Answer(Block):
    """The answer that ends a stage. `text` is repeated on the summary page, so it is two short sentences."""

    text: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Headline(Block):
    """A key figure for the summary page and for the index of several projects."""

    label: str
    value: str


@dataclass(frozen=True, eq=False)
class Table(Block):
    """A numbered table. `data`, tidy and unrounded, becomes `tables/<name>.csv`.

    `shown` is what the page prints, cell by cell, and by default `data` rounded. Two column levels give a
    spanning header. A row of `shown` whose cells are empty but for the first is a subheading.
    """

    name: str
    caption: str
    data: "pd.DataFrame"
    shown: "pd.DataFrame | None" = None
    note: str = ""
    summary_rows: int = 0
    """The number of last rows that are set off as totals or pooled results."""


@dataclass(frozen=True, eq=False)
class Export(Block):
    """`tables/<name>.csv` alone, such as the numbers behind a figure."""

    name: str
    data: "pd.DataFrame"


@dataclass(frozen=True, eq=False)
class Figure(Block):
    """A numbered figure, printed at its own size: at most 6.5 by 8.2 inches."""

    name: str
    caption: str
    figure: "matplotlib.figure.Figure"
    alt: str


@dataclass(frozen=True, eq=False)
class ModelFile(Block):
    """`<name>.json` in the output folder and, with `calculator`, a risk calculator in the HTML report."""

    name: str
    json: str
    calculator: bool = False
    plan: str = field(default="", kw_only=True)
    """The calculator's, which is worked out when the block is shown."""
