"""A stage's notebook on its way from template to output folder."""

import json
import re
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

import nbformat

from ipdma.report.blocks import MIME
from ipdma.run.plan import Step
from ipdma.run.protocol import RELEASED

Notebook = dict[str, Any]

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
WITHHELD = {
    "output_type": "stream",
    "name": "stdout",
    "text": "[Withheld: only what goes through stage.show is checked for disclosure.]\n",
}


def _notebook(cells: list[dict[str, Any]], **metadata: Any) -> nbformat.NotebookNode:
    code = 0
    complete = []
    for index, cell in enumerate(cells):
        if cell["cell_type"] == "code":
            code += 1
            cell = {"outputs": [], "execution_count": code if "outputs" in cell else None} | cell
        complete.append(cell | {"id": f"cell-{index}"})
    return nbformat.from_dict(
        {"cells": complete, "metadata": METADATA | metadata, "nbformat": 4, "nbformat_minor": 5}
    )


def runnable(step: Step) -> nbformat.NotebookNode:
    return _notebook(step.cells)


def _is_released(output: dict[str, Any]) -> bool:
    return RELEASED in output.get("metadata", ())


def has_withheld_output(executed: Notebook) -> bool:
    return not all(_is_released(output) for cell in executed["cells"] for output in cell.get("outputs", ()))


def released(step: Step, executed: Notebook, params: Path) -> nbformat.NotebookNode:
    """Today's prose with the executed code, holding only what passed the gate and no local path."""
    outputs = (
        cell["outputs"]
        for cell in executed["cells"]
        if cell["cell_type"] == "code" and "injected-parameters" not in cell["metadata"]["tags"]
    )
    cells = []
    for cell in step.cells:
        if cell["cell_type"] == "code":
            every = next(outputs)
            kept = [output | {"metadata": {}} for output in every if _is_released(output)]
            cell = cell | {"outputs": kept + [WITHHELD] * (len(kept) < len(every))}
        cells.append(cell | {"source": _without_paths(cell, params)})
    return _notebook(cells, ipdma={"stage": step.name, "file": step.path.name})


def _without_paths(cell: dict[str, Any], params: Path) -> str:
    """Someone who edits a notebook by hand types the way to their own files into it."""
    source = cell["source"]
    if "parameters" in cell["metadata"]["tags"]:
        source = re.sub(r"""r?(["'])[^"'\n]*[/\\]([^"'\n]*)\1""", r"\1\2\1", source)
    for folder, short in ((params.parent.resolve(), "."), (Path.home(), "~")):
        source = shortened(source, folder, short)
    return source


def shortened(text: str, folder: PurePath, short: str) -> str:
    """With `short` for each way to write the folder. Windows takes either slash, doubled too, in any case."""
    if folder == folder.parent:
        return text
    windows = isinstance(folder, PureWindowsPath)
    separator = r"[\\/]+" if windows else "/"
    pattern = separator.join(map(re.escape, re.split(separator, str(folder))))
    return re.sub(rf"(?<![\w/.]){pattern}(?![\w.-])", short, text, flags=re.IGNORECASE if windows else 0)


def write_notebook(notebook: nbformat.NotebookNode, parameters: dict[str, Any], folder: Path) -> None:
    """Save it for a reader: with the run's parameters, and without the blocks' copies for the renderer."""
    cells = []
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell = cell | {"outputs": [_for_reader(output) for output in cell.outputs]}
            del cell["execution_count"]
        cells.append(cell)
        if "parameters" in cell["metadata"]["tags"]:
            source = "\n".join(["# Parameters", *(f"{key} = {value!r}" for key, value in parameters.items())])
            tags = {"tags": ["injected-parameters"]}
            cells.append({"cell_type": "code", "source": source, "metadata": tags, "outputs": []})
    saved = _notebook(cells, papermill={"parameters": parameters, "exception": None})
    text = json.dumps(saved, indent=1, ensure_ascii=False)
    (folder / notebook.metadata.ipdma.file).write_text(text + "\n", encoding="utf-8")


def _for_reader(output: dict[str, Any]) -> dict[str, Any]:
    if "data" not in output:
        return output
    return dict(output, data={kind: value for kind, value in output["data"].items() if kind != MIME})
