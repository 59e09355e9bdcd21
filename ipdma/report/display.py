"""Blocks as notebook outputs: a view for the reader, and a record for the report."""

import io
import json
import math
import warnings
from dataclasses import fields
from html import escape
from typing import Any

import pandas as pd

from ipdma.data.model_file import SavedModel
from ipdma.report import blocks
from ipdma.report.calculator import calculator_plan
from ipdma.report.spreadsheet import rows_of


def mime_bundle(block: blocks.Block) -> dict[str, Any]:
    record = {"kind": type(block).__name__} | {each.name: getattr(block, each.name) for each in fields(block)}
    record["covers"] = [block.covers] if isinstance(block.covers, str) else list(block.covers)
    match block:
        case blocks.Table():
            shown = block.data if block.shown is None else block.shown
            record |= {
                "data": _packed(block.data),
                "shown": _printed(shown),
                "summary_rows": int(block.summary_rows),
            }
        case blocks.Export():
            record["data"] = _packed(block.data)
        case blocks.Figure():
            del record["figure"]
            record |= {"svg": _svg(block), "inches": block.figure.get_size_inches().tolist()}
        case blocks.Bullets():
            record["items"] = list(block.items)
        case blocks.ModelFile(calculator=True):
            record["plan"] = json.dumps(calculator_plan(SavedModel.model_validate_json(block.json)))
    plain = record.get("caption") or record.get("text") or record["kind"]
    bundle = {blocks.MIME: record, "text/plain": _readable(plain)}
    if isinstance(block, blocks.Figure):
        return bundle | {"image/svg+xml": record["svg"]}
    return bundle | {"text/html": f'<div class="tex2jax_ignore mathjax_ignore">{_view(block, record)}</div>'}


def _packed(frame: pd.DataFrame) -> str:
    """One string, because notebook libraries walk and indent every item of a list."""
    return json.dumps(rows_of(frame), ensure_ascii=False, separators=(",", ":"))


def _printed(frame: pd.DataFrame) -> dict[str, Any]:
    headers = [column if isinstance(column, tuple) else ("", column) for column in frame.columns]
    columns = [_rounded(column) for column in zip(*rows_of(frame)[1:], strict=True)]
    return {
        "spanners": [str(header[0]) if header[-1] != "" else "" for header in headers],
        "headers": [str(header[-1] if header[-1] != "" else header[0]) for header in headers],
        "rows": [list(row) for row in zip(*columns, strict=True)],
    }


def _rounded(column: tuple[Any, ...]) -> list[str]:
    """Whole numbers as they are, and others to the decimals that give the largest three digits, or two."""
    numbers = [value for value in column if isinstance(value, float) and math.isfinite(value)]
    largest = max(map(abs, numbers), default=0)
    whole = all(value.is_integer() for value in numbers)
    decimals = 0 if whole else min(6, max(2, 2 - math.floor(math.log10(largest))))

    def text(value: Any) -> str:
        if isinstance(value, bool):
            return "Yes" if value else "No"
        if isinstance(value, int | float):
            return f"{value:z.{decimals}f}".replace("-", "−")
        return value or ""

    return [text(value) for value in column]


def _svg(block: blocks.Figure) -> str:
    import matplotlib

    buffer = io.StringIO()
    settings = {"svg.fonttype": "none", "svg.hashsalt": "ipdma", "savefig.bbox": "standard"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        # Text stays text in the SVG, so the fonts that matter are those of whatever shows it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        block.figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]


def _readable(text: str) -> str:
    nouns = {"tbl": "Table {}", "fig": "Figure {}"}
    return blocks.MARK.sub(lambda found: nouns.get(found[1], "[{}]").format(found[2]), text)


def _view(block: blocks.Block, record: dict[str, Any]) -> str:
    def tag(name: str, text: str) -> str:
        return f"<{name}>{escape(_readable(text))}</{name}>" if text else ""

    def row(name: str, cells: list[str]) -> str:
        return "<tr>" + "".join(tag(name, cell or " ") for cell in cells) + "</tr>"

    match block:
        case blocks.Table():
            shown = record["shown"]
            headers = [" ".join(pair) for pair in zip(shown["spanners"], shown["headers"], strict=True)]
            body = "".join(row("td", cells) for cells in shown["rows"])
            table = f"<table><thead>{row('th', headers)}</thead><tbody>{body}</tbody></table>"
            return tag("b", block.caption) + table + tag("small", block.note)
        case blocks.Bullets():
            return "<ul>" + "".join(tag("li", item) for item in block.items) + "</ul>"
        case blocks.Method():
            return tag("b", f"Methods: {block.heading}") + tag("p", block.text)
        case blocks.Answer():
            return tag("b", "Answer") + tag("p", f"{block.text} {block.detail}")
        case blocks.Headline():
            return tag("span", f"{block.label}: ") + tag("b", block.value)
        case blocks.Export():
            return tag("small", f"Saved as tables/{block.name}.csv")
        case blocks.ModelFile():
            return tag("small", f"Saved as {block.name}.json")
    return tag({"Heading": "h3", "Verbatim": "pre"}.get(record["kind"], "p"), record["text"])
