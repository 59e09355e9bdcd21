"""The report as Typst code that calls the functions of templates/layout/look.typ."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from ipdma.report.blocks import Block, Text, Verbatim
from ipdma.report.document import columns
from ipdma.report.document.elements import Grid, Markdown, Picture, Section, Summary, TitleBlock
from ipdma.report.document.fonts import printable
from ipdma.report.document.links import Run, anchor_of
from ipdma.report.document.writer import Writer

_LONG_WORD = re.compile(r"([^\s-]{23,})")
_LEAST_FLOATING_HEIGHT = 3.5
_TALL_CELL = 600


def literal(text: str) -> str:
    """A Typst string, in which nothing is markup."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _array(items: Iterable[object]) -> str:
    return "(" + "".join(f"{item}, " for item in items) + ")"


def _is_introduced(block: Block) -> bool:
    """A tall figure would take its sentence along and leave a wider gap."""
    if isinstance(block, Picture):
        return block.inches[1] < _LEAST_FLOATING_HEIGHT
    return isinstance(block, Grid | Verbatim)


def _stays_whole(grid: Grid) -> bool:
    """Whether a table moves to the next page rather than break."""
    longest = max((len(cell) for row in grid.rows for cell in row), default=0)
    most_rows = 20 if longest <= 50 else 12
    return bool(grid.name) and len(grid.rows) <= most_rows and longest <= _TALL_CELL


class TypstWriter(Writer):
    quarto_format = raw_format = "typst"
    uncovered = False
    """Whether any character had to be printed as its code."""

    def printable(self, text: str) -> str:
        printed = printable(text)
        self.uncovered |= printed != text
        return printed

    def prepare(self) -> dict[str, Any]:
        uncovered = str(self.uncovered).lower()
        self.save(
            "house.typ",
            f'#let ink = rgb("{self.ink}")\n#let tint = rgb("{self.tint}")\n'
            f"#let report-title = {literal(self.title)}\n"
            f"#let running-title = {literal(printable(self.running_title))}\n"
            f"#let warning = {literal(self.warning)}\n"
            f"#let uncovered-characters = {uncovered}\n",
        )
        self.copy("page.typ", "look.typ")
        return {
            "template": "page.typ",
            "font-paths": "../fonts",
            "citeproc": True,
            "syntax-highlighting": "idiomatic",
        }

    def content(self, text: str) -> str:
        return f"[{self.inline(text)}]"

    def run(self, run: Run) -> str:
        pieces = _LONG_WORD.split(self.printable(run.text))
        code = " + ".join(
            f"breakable({literal(each)})" if place % 2 else literal(each) for place, each in enumerate(pieces)
        )
        for style in sorted(run.styles):
            code = f"{ {'em': 'emph', 'strong': 'strong', 'sup': 'super'}[style] }({code})"
        if run.link:
            target = f"label({literal(run.link[1:])})" if run.link[0] == "#" else literal(run.link)
            code = f"{'link-with-page' if run.with_page else 'link'}({target}, {code})"
        return f"#({code});"

    def block(self, block: Block) -> str:
        written = super().block(block)
        if isinstance(block, Section) and block.level == 3 and block.new_page:
            heading = written.partition("\n\n")[2]
            return f"{self.before(block)}\n\n{self._within('sheet-title', heading)}"
        return self._within("opening", written) if block in self._openings else written

    @cached_property
    def _openings(self) -> set[Block]:
        """Sentences that open a question or point to what follows stay on its page."""
        return {
            block
            for (before, block), after in zip(pairwise(self.document), self.document[2:], strict=False)
            if (isinstance(before, Section) and isinstance(block, Markdown))
            or (isinstance(block, Text) and len(block.text) < 300 and _is_introduced(after))
        }

    def _within(self, function: str, markdown: str) -> str:
        return f"{self.raw(f'#{function}[')}\n\n{markdown}\n\n{self.raw(']')}"

    def before(self, section: Section) -> str:
        return self.raw("#place.flush()" + ("\n#pagebreak(weak: true)" if section.new_page else ""))

    def title_block(self, block: TitleBlock) -> str:
        logo = "none"
        if self.logo:
            (self.folder / f"logo.{self.logo.suffix}").write_bytes(self.logo.content)
            logo = f'"logo.{self.logo.suffix}"'
        texts = ", ".join(map(self.content, (block.kicker, block.title, block.authors)))
        return self.raw(f"#title-block({texts}, {_array(map(self.content, block.affiliations))}, {logo})")

    def summary(self, summary: Summary) -> str:
        figures = (f"({self.content(each.label)}, {self.content(each.value)})" for each in summary.headlines)
        answers = (
            f"(<{section.anchor}>, {self.content(section.title)}, {self.content(text)})"
            for section, text in summary.answers
        )
        return self.raw(f"#summary({_array(figures)}, {_array(answers)})")

    def contents(self, sections: Sequence[Section]) -> str:
        entries = (
            f'(<{each.anchor}>, {each.level}, "{each.number}", {self.content(each.title)})'
            for each in sections
        )
        return self.raw(f"#contents({_array(entries)})")

    def answer(self, text: str) -> str:
        return self.raw(f"#place.flush()\n#answer({self.content(text)})")

    def verbatim(self, text: str) -> str:
        return self.raw(f"#raw(block: true, {literal(self.printable(text))})")

    def table(self, grid: Grid) -> str:
        caption = self.content(self.caption(grid)) if grid.name else "none"
        fit, numeric = (
            columns.fit(grid, lambda text: printable(self.links.plain(text))),
            columns.numeric_columns(grid),
        )
        # Rows stay whole, unless one might be taller than a page.
        tall = any(len(cell) > _TALL_CELL for row in grid.rows for cell in row)
        parts = []
        for part in fit.parts:
            spans = (
                f"({self.content(name) if name else 'none'}, {count})"
                for name, count in columns.spans(grid, part.columns)
            )
            rows = (
                self._row(grid, place, fit.cells(grid.rows[place], part)) for place in range(len(grid.rows))
            )
            parts.append(
                f"(widths: {_array(f'{width:.1f}pt' for width in part.widths)}, "
                f"align: {_array('right' if numeric[each] else 'left' for each in part.columns)}, "
                f"tall: {str(tall).lower()}, whole: {str(_stays_whole(grid)).lower()}, "
                f"spans: {_array(spans)}, "
                f"headers: {_array(self.content(grid.headers[each]) for each in part.columns)},\n"
                f"rows: {_array(rows)})"
            )
        return self.raw(
            f"#report-table({f'<{anchor_of(grid)}>' if grid.name else 'none'}, "
            f"{literal(self.links.labels.get(anchor_of(grid), ''))}, {caption}, {fit.size}pt, "
            f"{_array(parts)}, {grid.summary_rows}, {self.content(grid.note) if grid.note else 'none'})"
        )

    def _row(self, grid: Grid, place: int, texts: Sequence[str]) -> str:
        first, *others = texts
        if grid.is_subheading(place):
            return f"(subheading: {self.content(first)})"
        label = self.content(first.lstrip())
        cells = map(self.content, others)
        return _array([f"pad(left: 0.9em, {label})" if first[:1].isspace() else label, *cells]) + "\n"

    def figure(self, picture: Picture) -> str:
        self.save(f"fig-{picture.name}.svg", self.printable(picture.svg))
        return self.raw(
            f'#report-figure(<{anchor_of(picture)}>, "fig-{picture.name}.svg", {picture.inches[0]}in, '
            f"{picture.inches[1]}in, {literal(self.links.plain(picture.alt))}, "
            f"{self.content(self.caption(picture))}, {str(self._floats(picture)).lower()})"
        )

    def _floats(self, picture: Picture) -> bool:
        """Whether what follows a tall figure may go first, to fill a page that the figure does not fit.

        Only a table does, and only one that the figure cannot cut in two. A section's first figure stays
        below its heading, a continued one behind its first page, and a walkthrough's below its code.
        """
        landmarks = [each for each in self.document if isinstance(each, Section | Grid | Picture)]
        if picture.inches[1] < _LEAST_FLOATING_HEIGHT or picture not in landmarks:
            return False
        if self.settings.audience == "teaching":
            return False
        place = landmarks.index(picture)
        before, after = landmarks[place - 1], landmarks[place + 1]
        is_continued = picture.caption.endswith(", continued.")
        can_go_first = isinstance(after, Grid) and _stays_whole(after)
        return can_go_first and not isinstance(before, Section) and not is_continued

    def solution(self, content: Sequence[Block]) -> str:
        return self._within("solution", self.blocks(content))
