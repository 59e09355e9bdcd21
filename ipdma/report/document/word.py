"""The report as a Word file whose tables are real ones. Lengths in its XML are in twentieths of a point."""

from collections.abc import Sequence
from html import escape
from typing import Any
from zipfile import ZipFile

from ipdma.report.blocks import Block
from ipdma.report.document import columns
from ipdma.report.document.elements import LAYOUT, Grid, Picture, Section, Summary, TitleBlock
from ipdma.report.document.links import Run, anchor_of
from ipdma.report.document.writer import Writer, strong

_RUN_STYLES = {"strong": "<w:b/>", "em": "<w:i/>", "sup": '<w:vertAlign w:val="superscript"/>'}
_KEEP = "<w:keepNext/>"
_REFERENCE_PARTS = {
    "content_types.xml": "[Content_Types].xml",
    "relations.xml": "word/_rels/document.xml.rels",
    **{name: f"word/{name}" for name in ("document.xml", "styles.xml", "header1.xml", "footer1.xml")},
}


def _paragraph(style: str, runs: str, properties: str = "") -> str:
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/>{properties}</w:pPr>{runs}</w:p>'


def _rule(side: str, eighths: int) -> str:
    return f'<w:{side} w:val="single" w:sz="{eighths}" w:space="0" w:color="000000"/>'


def _row(cells: Sequence[str], properties: str = "") -> str:
    return f"<w:tr><w:trPr><w:cantSplit/>{properties}</w:trPr>{''.join(cells)}</w:tr>"


def _field(kind: str) -> str:
    return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'


class WordWriter(Writer):
    """Expects a PNG of each figure, and of the logo, in the folder `images` beside its own."""

    quarto_format, raw_format = "docx", "openxml"

    def prepare(self) -> dict[str, Any]:
        texts = {"title": escape(self.running_title), "warning": escape(self.warning)}
        with ZipFile(self.folder / "reference.docx", "w") as reference:
            for source, name in _REFERENCE_PARTS.items():
                xml = (LAYOUT / "word" / source).read_text(encoding="utf-8")
                reference.writestr(name, xml.format(ink=self.ink[1:], tint=self.tint[1:], **texts))
        return {"reference-doc": "reference.docx", "syntax-highlighting": "none"}

    def run(self, run: Run) -> str:
        properties = '<w:rStyle w:val="Hyperlink"/>' if run.link else ""
        properties += "".join(code for style, code in _RUN_STYLES.items() if style in run.styles)
        text = escape(run.text).replace("\n", '</w:t><w:br/><w:t xml:space="preserve">')
        code = f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'
        if run.link.startswith("#"):
            return f'<w:hyperlink w:anchor="{run.link[1:]}">{code}</w:hyperlink>'
        return f'<w:fldSimple w:instr="HYPERLINK {run.link}">{code}</w:fldSimple>' if run.link else code

    def _bookmark(self, anchor: str) -> str:
        # Pandoc numbers its own bookmarks from near zero.
        number = 100_000 + len(self.pieces)
        return f'<w:bookmarkStart w:id="{number}" w:name="{anchor}"/><w:bookmarkEnd w:id="{number}"/>'

    def _styled(self, style: str, markdown: str) -> str:
        return f'::: {{custom-style="{style}"}}\n{markdown}\n:::'

    def before(self, section: Section) -> str:
        return self.raw('<w:p><w:r><w:br w:type="page"/></w:r></w:p>') if section.new_page else ""

    def title_block(self, block: TitleBlock) -> str:
        logo = self.placeholder(image="../images/logo.png", alt="Logo", side="height", length="0.55in")
        lines = [("Subtitle", block.kicker), ("Title", block.title), ("Author", block.authors)]
        lines += [("Affiliation", place) for place in block.affiliations]
        paragraphs = "".join(
            _paragraph(style, (self._bookmark("title") if style == "Title" else "") + self.inline(text))
            for style, text in lines
            if text
        )
        return f"{logo if self.logo else ''}\n\n{self.raw(paragraphs)}"

    def summary(self, summary: Summary) -> str:
        figures = "".join(
            _paragraph("Headline", self.inline(f"{each.label}: {strong(each.value)}"))
            for each in summary.headlines
        )
        answers = "".join(
            _paragraph(
                "SummaryQuestion", self.run(Run(self.links.plain(section.title), f"#{section.anchor}"))
            )
            + _paragraph("SummaryAnswer", self.inline(text))
            for section, text in summary.answers
        )
        return self.raw(figures + answers)

    def contents(self, sections: Sequence[Section]) -> str:
        """A contents field that is already filled with links. Updating it in Word adds page numbers."""
        entries = [
            f'<w:hyperlink w:anchor="{each.anchor}">{self.inline(each.heading)}</w:hyperlink>'
            for each in sections
        ]
        instruction = '<w:r><w:instrText xml:space="preserve">TOC \\o "1-2" \\h</w:instrText></w:r>'
        entries[0] = _field("begin") + instruction + _field("separate") + entries[0]
        entries[-1] += _field("end")
        lines = (_paragraph(f"TOC{each.level}", entry) for each, entry in zip(sections, entries, strict=True))
        return self.raw(_paragraph("TOCHeading", self.inline("Contents")) + "".join(lines))

    def answer(self, text: str) -> str:
        return self.raw(_paragraph("Answer", self.inline(text)))

    def verbatim(self, text: str) -> str:
        return self.raw(_paragraph("SourceCode", self.run(Run(text))))

    def table(self, grid: Grid) -> str:
        fit = columns.fit(grid, self.links.plain)
        code = ""
        for part in fit.parts:
            if grid.name and not code:
                code = _paragraph(
                    "TableCaption", self._bookmark(anchor_of(grid)) + self.inline(self.caption(grid))
                )
            elif code:
                label = self.links.labels.get(anchor_of(grid), "Table")
                code += _paragraph("TableCaption", self.inline(f"{strong(label)} (continued)"))
            code += self._part(grid, fit, part)
        return self.raw(code + _paragraph("TableNote", self.inline(grid.note)))

    def _part(self, grid: Grid, fit: columns.Fit, part: columns.Part) -> str:
        numeric = columns.numeric_columns(grid)
        sides = ["right" if numeric[each] else "left" for each in part.columns]
        style = f"TableText{round(fit.size * 2)}"
        rows = self._header_rows(grid, part, sides, style)
        for place, row in enumerate(grid.rows):
            rows.append(self._body_row(grid, place, fit.cells(row, part), sides, style))
        widths = [round(20 * width) for width in part.widths]
        grid_columns = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
        return (
            f'<w:tbl><w:tblPr><w:tblStyle w:val="Table"/><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
            f'<w:tblLayout w:type="fixed"/></w:tblPr><w:tblGrid>{grid_columns}</w:tblGrid>'
            f"{''.join(rows)}</w:tbl>"
        )

    def _header_rows(self, grid: Grid, part: columns.Part, sides: Sequence[str], style: str) -> list[str]:
        under, spans = _rule("bottom", 4), columns.spans(grid, part.columns)
        spanners = [
            self._cell(strong(name), style, "center", span=count, rule=under if name else "", low=True)
            for name, count in spans
        ]
        headers = [
            self._cell(strong(grid.headers[each]), style, side, rule=under, low=True)
            for each, side in zip(part.columns, sides, strict=True)
        ]
        lines = [spanners, headers] if any(name for name, _ in spans) else [headers]
        return [_row(cells, "<w:tblHeader/>") for cells in lines]

    def _body_row(
        self, grid: Grid, place: int, texts: Sequence[str], sides: Sequence[str], style: str
    ) -> str:
        if grid.is_subheading(place):
            return _row([self._cell(strong(texts[0], italic=True), style, "left", span=len(texts))])
        if place == len(grid.rows) - 1:
            keep = bool(grid.note)
        else:
            keep = len(grid.rows) <= 20 or place == 0 or grid.is_summary(place + 1)
        total = grid.is_summary(place)
        over = _rule("top", 4) if total and not grid.is_summary(place - 1) else ""
        pairs = zip(map(strong, texts) if total else texts, sides, strict=True)
        return _row([self._cell(text, style, side, keep=keep, rule=over) for text, side in pairs])

    def _cell(
        self,
        text: str,
        style: str,
        side: str,
        *,
        keep: bool = True,
        span: int = 1,
        rule: str = "",
        low: bool = False,
    ) -> str:
        """`keep` holds it on the page of what follows, and `low` sets its text at the bottom."""
        properties = f'<w:gridSpan w:val="{span}"/>' if span > 1 else ""
        properties += f"<w:tcBorders>{rule}</w:tcBorders>" if rule else ""
        properties += '<w:vAlign w:val="bottom"/>' if low else ""
        layout = _KEEP if keep else ""
        layout += '<w:ind w:left="160"/>' if text[:1].isspace() and side == "left" else ""
        content = _paragraph(style, self.inline(text.lstrip()), f'{layout}<w:jc w:val="{side}"/>')
        return f"<w:tc><w:tcPr>{properties}</w:tcPr>{content}</w:tc>"

    def figure(self, picture: Picture) -> str:
        width, height = picture.inches
        image = self.placeholder(
            image=f"../images/{anchor_of(picture)}.png",
            alt=self.links.plain(picture.alt),
            side="width",
            length=f"{width * min(1, 6.5 / width, 8.2 / height):.2f}in",
        )
        caption = _paragraph(
            "ImageCaption", self._bookmark(anchor_of(picture)) + self.inline(self.caption(picture))
        )
        return f"{self._styled('Figure', image)}\n\n{self.raw(caption)}"

    def solution(self, content: Sequence[Block]) -> str:
        return self._styled("Solution", f"{self.text(strong('Solution'))}\n\n{self.blocks(content)}")
