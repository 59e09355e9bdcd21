"""Write an outline as a Quarto project.

Only Markdown cells go into the .qmd as they are. All other text is written in the target format's own
escaping to pieces.json, and a Lua filter puts it in place after Quarto has finished parsing.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from shutil import copyfile
from typing import Any, ClassVar

from ipdma.params import Params
from ipdma.report.blocks import Answer, Block, Bullets, Heading, ModelFile, Text, Verbatim, cite, mark
from ipdma.report.document import elements as part
from ipdma.report.document.house import ink, read_logo, tint
from ipdma.report.document.links import Links, Run, anchor_of
from ipdma.report.document.outline import title_block

_IN_MARKDOWN = re.compile(
    r"(?P<code>^```.*?^```|`[^`]+`|\$\$.*?\$\$|\$[^$\s][^$\n]*\$)"
    r"|^(?P<heading>#{1,5})(?= )"
    r"|(?<![\w\\])@(?P<kind>tbl|fig)-(?P<name>[\w-]*\w)"
    r"|\[(?P<keys>@[\w:-]+(?:;\s*@[\w:-]+)*)\]"
    r"|(?<![\w\\/])@(?P<key>[\w:-]*\w)",
    re.MULTILINE | re.DOTALL,
)


def strong(text: str, italic: bool = False) -> str:
    """Leading spaces, which indent a cell, stay in front."""
    styles = ["strong", "em"] if italic else ["strong"]
    start, end = ("".join(mark(side, style) for style in styles) for side in ("start", "end"))
    return text.removesuffix(text.lstrip()) + start + text.lstrip() + end


class Writer(ABC):
    quarto_format: ClassVar[str]
    raw_format: ClassVar[str]

    def __init__(self, document: Sequence[Block], settings: Params, folder: Path, warning: str) -> None:
        """`warning`, unless it is empty, heads every page."""
        self.document, self.settings, self.folder, self.warning = document, settings, folder, warning
        self.links = Links(document, settings)
        self.title = self.links.plain(title_block(settings).title)
        footer = self.links.plain(" · ".join(filter(None, [settings.house.name, self.title])))
        self.running_title = footer if len(footer) <= 100 else footer[:99] + "…"
        self.ink, self.tint, self.logo = ink(settings.house), tint(settings.house), read_logo(settings.house)
        self.pieces: list[dict[str, str]] = []

    def write(self) -> None:
        """Fill the folder with report.qmd and what it needs."""
        self.folder.mkdir(parents=True)
        body = self.blocks(self.document)
        header = {
            "engine": "markdown",
            "lang": "en-GB",
            "bibliography": "references.bib",
            "csl": "numbered.csl",
            "nocite": ", ".join(f"@{key}" for key in self.links.cited),
            "filters": [{"at": "post-render", "path": "pieces.lua"}],
            "format": {self.quarto_format: self.prepare()},
        }
        self.save("report.qmd", f"---\n{json.dumps(header, indent=1)}\n---\n\n{body}\n")
        self.save("references.bib", "\n".join(self.links.entries[key] for key in self.links.cited))
        self.save(
            "pieces.json",
            json.dumps(
                {"format": self.raw_format, "title": self.title, "pieces": self.pieces}, ensure_ascii=False
            ),
        )
        # Without a project file of its own, that of a parent folder would apply.
        self.save("_quarto.yml", "project:\n  type: default\n")
        self.copy("pieces.lua", "numbered.csl")

    def save(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, encoding="utf-8")

    def copy(self, *names: str) -> None:
        for name in names:
            copyfile(part.LAYOUT / name, self.folder / Path(name).name)

    def placeholder(self, **piece: str) -> str:
        self.pieces.append(piece)
        return f"[{len(self.pieces)}]{{.ipdma-piece}}"

    def raw(self, code: str) -> str:
        """Markdown that stands for a block in the target format."""
        return self.placeholder(block=code)

    def text(self, text: str) -> str:
        """Markdown that stands for a line of marked text."""
        return self.placeholder(inline=self.inline(text.replace("\n", " ")))

    def inline(self, text: str) -> str:
        """Marked text in the target format."""
        return "".join(map(self.run, self.links.runs(text)))

    def caption(self, block: part.Grid | part.Picture) -> str:
        caption = block.caption.strip()
        stop = "" if caption.endswith((".", "?")) else "."
        return f"{strong(self.links.labels[anchor_of(block)] + '.')} {caption}{stop}"

    def blocks(self, blocks: Sequence[Block]) -> str:
        return "\n\n".join(filter(None, map(self.block, blocks)))

    def block(self, block: Block) -> str:
        match block:
            case Text():
                return "\n\n".join(self.text(each) for each in block.text.split("\n\n") if each.strip())
            case Bullets():
                return "".join(f"- {self.text(item)}\n" for item in block.items) + "\n<!-- -->"
            case part.Numbered():
                return "".join(f"{block.start}. {self.text(item)}\n" for item in block.items) + "\n<!-- -->"
            case Heading():
                return self.text(strong(block.text))
            case part.Section():
                title = self.text(block.heading)
                return f"{self.before(block)}\n\n{'#' * block.level} {title} {{#{block.anchor}}}"
            case part.Markdown():
                return _IN_MARKDOWN.sub(self._in_markdown, block.source)
            case part.Code():
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.source))])
                return f"{fence}{{.python shortcodes=false}}\n{block.source}\n{fence}"
            case part.References():
                return "::: {#refs}\n:::"
            case Answer():
                return self.answer(f"{strong('Answer.')} {block.text} {block.detail}".strip())
            case Verbatim():
                return self.verbatim(self.links.plain(block.text).strip("\n"))
            case part.Grid():
                return self.table(block if block.headers else replace(block, headers=[""], rows=[]))
            case part.Picture():
                return self.figure(block)
            case part.Solution():
                return self.solution(block.content)
            case part.TitleBlock():
                return self.title_block(block)
            case part.Summary():
                return self.summary(block)
            case part.Contents():
                return self.contents(block.sections)
            case ModelFile():
                return self.calculator(block)
        raise TypeError(f"A report cannot print a {type(block).__name__}")

    def _in_markdown(self, found: re.Match[str]) -> str:
        """We number citations, tables and figures, and a notebook's headings sit below its question."""
        if found["heading"]:
            return "#" * max(3, len(found["heading"]) + 1)
        if found["kind"]:
            return self.text(mark(found["kind"], found["name"]))
        if keys := found["keys"] or found["key"]:
            return self.text(cite(*re.findall(r"[\w:-]+", keys)))
        return found[0]

    def calculator(self, model: ModelFile) -> str:
        return self.text(f"The HTML version of this report has a risk calculator for {model.name}.json.")

    @abstractmethod
    def prepare(self) -> dict[str, Any]:
        """Write the format's own files and return its options for Quarto."""

    @abstractmethod
    def run(self, run: Run) -> str: ...

    @abstractmethod
    def before(self, section: part.Section) -> str: ...

    @abstractmethod
    def title_block(self, block: part.TitleBlock) -> str: ...

    @abstractmethod
    def summary(self, summary: part.Summary) -> str: ...

    @abstractmethod
    def contents(self, sections: Sequence[part.Section]) -> str: ...

    @abstractmethod
    def answer(self, text: str) -> str: ...

    @abstractmethod
    def verbatim(self, text: str) -> str: ...

    @abstractmethod
    def table(self, grid: part.Grid) -> str: ...

    @abstractmethod
    def figure(self, picture: part.Picture) -> str: ...

    @abstractmethod
    def solution(self, content: Sequence[Block]) -> str: ...
