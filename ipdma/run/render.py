"""Executed notebooks -> the report in each format, and the files beside it."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ipdma.errors import IpdmaError
from ipdma.params import Params
from ipdma.report.blocks import Block, ModelFile
from ipdma.report.document import checklists, house
from ipdma.report.document.authors import authors_text
from ipdma.report.document.elements import Data, Grid, Picture, flattened
from ipdma.report.document.fonts import copy_figure_fonts
from ipdma.report.document.html import HtmlWriter
from ipdma.report.document.links import Links, anchor_of
from ipdma.report.document.outline import outline
from ipdma.report.document.stages import Notebook, read_stage
from ipdma.report.document.typst import TypstWriter
from ipdma.report.document.word import WordWriter
from ipdma.report.document.writer import Writer
from ipdma.report.spreadsheet import write_rows, write_workbook
from ipdma.run.images import convert_images
from ipdma.run.quarto import find_quarto

WRITERS: dict[str, type[Writer]] = {"html": HtmlWriter, "pdf": TypstWriter, "docx": WordWriter}


def check_document(settings: Params) -> None:
    """Raise now whatever would stop the report after the analysis."""
    authors_text(settings)
    checklists.not_applicable(settings)
    house.read_logo(settings.house)


def render_report(
    notebooks: Sequence[Notebook],
    settings: Params,
    provenance: Mapping[str, Any],
    formats: Sequence[str],
    work: Path,
    target: Path,
) -> None:
    """Fill the empty folder `target`. `work` is private scratch space."""
    stages = [stage for notebook in notebooks if (stage := read_stage(notebook, settings))]
    shown = [block for stage in stages for block in flattened(stage.content)]
    _refuse_repeated_names(shown)
    document = outline(stages, settings, provenance)
    warning = provenance.get("private", "")
    quarto = find_quarto()
    work = work.resolve() / "render"
    shutil.rmtree(work, ignore_errors=True)
    copy_figure_fonts(work / "fonts")
    pictures = [block for block in shown if isinstance(block, Picture)]
    if "docx" in formats or settings.print_figures:
        convert_images(
            quarto, pictures, house.read_logo(settings.house), work / "images", settings.print_figures
        )
    with ExitStack() as running:
        finishers = {}
        for name in dict.fromkeys(formats):
            WRITERS[name](document, settings, work / name, warning).write()
            finishers[name] = running.enter_context(quarto.start(["render", "report.qmd"], work / name))
        _write_files(shown, Links(document, settings), target, warning)
        for path in (work / "images").glob("fig-*.p[dn][fg]") if settings.print_figures else ():
            shutil.copyfile(path, target / "figures" / path.name.removeprefix("fig-"))
        for name, finish in finishers.items():
            finish()
            shutil.move(work / name / f"report.{name}", target / f"report.{name}")


def _refuse_repeated_names(shown: Sequence[Block]) -> None:
    for kind, noun in ((Data, "tables"), (Picture, "figures"), (ModelFile, "model files")):
        names = Counter(block.name.casefold() for block in shown if isinstance(block, kind))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise IpdmaError(f"Two {noun} are named {repeated[0]!r}. Give each its own name.")


def _write_files(shown: Sequence[Block], links: Links, target: Path, warning: str) -> None:
    tables = {block.name: block.rows for block in shown if isinstance(block, Data)}
    titles = dict.fromkeys(tables, "Not printed in the report")
    for block in shown:
        if isinstance(block, Grid) and block.name:
            titles[block.name] = f"{links.labels[anchor_of(block)]}. {links.plain(block.caption)}"
        elif isinstance(block, Picture):
            (target / "figures").mkdir(exist_ok=True)
            (target / "figures" / f"{block.name}.svg").write_text(block.svg, encoding="utf-8")
        elif isinstance(block, ModelFile):
            (target / f"{block.name}.json").write_text(block.json, encoding="utf-8")
    if tables:
        (target / "tables").mkdir(exist_ok=True)
        for name, rows in tables.items():
            write_rows(rows, target / "tables" / f"{name}.csv")
        if warning:
            tables, titles = {"DO NOT SEND": [[warning]], **tables}, {"DO NOT SEND": warning, **titles}
        write_workbook(tables, titles, target / "tables.xlsx")
