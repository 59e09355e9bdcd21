"""The report as one HTML file that asks the network for nothing."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from typing import Any

from ipdma.report.blocks import Block, ModelFile
from ipdma.report.document.columns import numeric_columns, spans
from ipdma.report.document.elements import LAYOUT, Grid, Picture, Section, Summary, TitleBlock
from ipdma.report.document.links import Run, anchor_of
from ipdma.report.document.writer import Writer


def _image(content: bytes, suffix: str, attributes: str) -> str:
    kind = "svg+xml" if suffix == "svg" else suffix
    return f'<img {attributes} src="data:image/{kind};base64,{b64encode(content).decode()}">'


class HtmlWriter(Writer):
    quarto_format = raw_format = "html"

    def prepare(self) -> dict[str, Any]:
        style = (LAYOUT / "report.css").read_text(encoding="utf-8")
        self.save(
            "head.html", f"<style>\n:root {{ --ink: {self.ink}; --tint: {self.tint}; }}\n{style}</style>"
        )
        self.copy("page.html")
        return {
            "template": "page.html",
            "include-in-header": "head.html",
            "minimal": True,
            "theme": "none",
            "section-divs": False,
            "html-math-method": "mathml",
        }

    def run(self, run: Run) -> str:
        code = escape(run.text).replace("\n", "<br>")
        for style in sorted(run.styles):
            code = f"<{style}>{code}</{style}>"
        return f'<a href="{escape(run.link)}">{code}</a>' if run.link else code

    def before(self, section: Section) -> str:
        return self.raw('<hr class="new-page">') if section.new_page and section.level > 1 else ""

    def title_block(self, block: TitleBlock) -> str:
        logo = _image(self.logo.content, self.logo.suffix, 'class="logo" alt="Logo"') if self.logo else ""
        authors = f'<p class="authors">{self.inline(block.authors)}</p>' if block.authors else ""
        places = "".join(f'<p class="affiliation">{self.inline(place)}</p>' for place in block.affiliations)
        warning = f'<p class="private">{escape(self.warning)}</p>' if self.warning else ""
        return self.raw(
            f'{warning}<header id="title">{logo}<p class="kicker">{self.inline(block.kicker)}</p>'
            f'<h1 class="report-title">{self.inline(block.title)}</h1>{authors}{places}</header>'
        )

    def summary(self, summary: Summary) -> str:
        figures = "".join(
            f"<div><dt>{self.inline(each.label)}</dt><dd>{self.inline(each.value)}</dd></div>"
            for each in summary.headlines
        )
        answers = "".join(
            f'<dt><a href="#{section.anchor}">{self.inline(section.title)}</a></dt>'
            f"<dd>{self.inline(text)}</dd>"
            for section, text in summary.answers
        )
        return self.raw(f'<dl class="headlines">{figures}</dl><dl class="answers">{answers}</dl>')

    def contents(self, sections: Sequence[Section]) -> str:
        entries = "".join(
            f'<li class="level-{each.level}"><a href="#{each.anchor}"><span>{each.number}</span>'
            f"{self.inline(each.title)}</a></li>"
            for each in sections
        )
        return self.raw(
            f'<nav id="contents" aria-label="Contents"><h1>Contents</h1><ul>{entries}</ul></nav>'
            '<a class="to-contents" href="#contents">Contents</a>'
        )

    def answer(self, text: str) -> str:
        return self.raw(f'<p class="answer">{self.inline(text)}</p>')

    def verbatim(self, text: str) -> str:
        return self.raw(f'<pre class="verbatim" tabindex="0">{escape(text)}</pre>')

    def table(self, grid: Grid) -> str:
        caption = f"<figcaption>{self.inline(self.caption(grid))}</figcaption>" if grid.name else ""
        kinds = [' class="n"' if numeric else "" for numeric in numeric_columns(grid)]
        head = ""
        if any(grid.spanners):
            head = "<tr>{}</tr>".format(
                "".join(
                    f'<th colspan="{count}" class="spanner"><div>{self.inline(name)}</div></th>'
                    if name
                    else f'<td colspan="{count}"></td>'
                    for name, count in spans(grid, range(len(kinds)))
                )
            )
        pairs = zip(kinds, grid.headers, strict=True)
        head += (
            "<tr>"
            + "".join(f'<th scope="col"{kind}>{self.inline(name)}</th>' for kind, name in pairs)
            + "</tr>"
        )
        body = "\n".join(self._row(grid, place, kinds) for place in range(len(grid.rows)))
        note = f'<p class="note">{self.inline(grid.note)}</p>' if grid.note else ""
        anchor = f' id="{anchor_of(grid)}"' if grid.name else ""
        shape = (" long" if len(grid.rows) > 70 else "") + (" wide" if len(kinds) > 7 else "")
        shape += " narrow" if len(kinds) < 4 else ""
        return self.raw(
            f'<figure class="table{shape}"{anchor}>{caption}<div class="scroll" tabindex="0"><table>'
            f"<thead>{head}</thead><tbody>{body}</tbody></table></div>{note}</figure>"
        )

    def _row(self, grid: Grid, place: int, kinds: Sequence[str]) -> str:
        first, *others = map(self.inline, grid.rows[place])
        if grid.is_subheading(place):
            return f'<tr class="subheading"><th colspan="{len(kinds)}">{first}</th></tr>'
        cells = "".join(f"<td{kind}>{cell}</td>" for kind, cell in zip(kinds[1:], others, strict=True))
        indent = ' class="indented"' if first[:1].isspace() else ""
        start = '<tr class="total">' if grid.is_summary(place) else "<tr>"
        return f'{start}<th scope="row"{indent}>{first.lstrip()}</th>{cells}</tr>'

    def figure(self, picture: Picture) -> str:
        width, height = (round(112 * inches) for inches in picture.inches)
        attributes = f'alt="{escape(self.links.plain(picture.alt))}" width="{width}" height="{height}"'
        return self.raw(
            f'<figure id="{anchor_of(picture)}">{_image(picture.svg.encode(), "svg", attributes)}'
            f"<figcaption>{self.inline(self.caption(picture))}</figcaption></figure>"
        )

    def solution(self, content: Sequence[Block]) -> str:
        start = self.raw('<details class="solution"><summary>Solution</summary>')
        return f"{start}\n\n{self.blocks(content)}\n\n{self.raw('</details>')}"

    def calculator(self, model: ModelFile) -> str:
        script = (LAYOUT / "calculator.js").read_text(encoding="utf-8")
        return self.raw(
            f'<h3>Risk calculator</h3><form class="calculator" data-model="{escape(model.json)}" '
            f'data-plan="{escape(model.plan)}">'
            '<div class="fields"></div><output aria-live="polite">The calculator needs JavaScript.</output>'
            f'<p class="note">It uses the equation in {model.name}.json and sends nothing anywhere. '
            f"It is for research, not for decisions about a patient.</p></form><script>{script}</script>"
        )
