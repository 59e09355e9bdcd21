"""Run a project's notebooks in this process, without a kernel or Quarto, and collect what they show."""

import json
import re
from unittest import mock

from ipdma.disclosure import Census, protect
from ipdma.params import load_params
from ipdma.report.blocks import MARK, Answer, Export, Figure, Table
from ipdma.run import stage
from ipdma.run.plan import plan_stages


def protected(result, cohort):
    return protect(result, Census(cohort))


class Shown:
    def __init__(self, blocks):
        self.blocks = blocks
        self.tables = {block.name: block.data for block in blocks if isinstance(block, Table | Export)}
        self.answers = [block for block in blocks if isinstance(block, Answer)]

    @property
    def text(self):
        """Every sentence, caption, note and printed cell."""
        fields = ("text", "detail", "caption", "note", "value", "alt")
        parts = [getattr(block, field, "") for block in self.blocks for field in fields]
        parts += [item for block in self.blocks for item in getattr(block, "items", ())]
        parts += [block.shown.to_csv() for block in self.blocks if getattr(block, "shown", None) is not None]
        return "\n".join(parts)

    @property
    def uncited(self):
        """The tables and figures that no sentence refers to. A continued figure counts as its first page."""
        prose = " ".join(getattr(block, key, "") for block in self.blocks for key in ("text", "detail"))
        printed = {
            ("tbl" if isinstance(block, Table) else "fig", block.name)
            for block in self.blocks
            if isinstance(block, Table | Figure) and not block.caption.endswith(", continued.")
        }
        return printed - set(MARK.findall(prose))

    def check_well_formed(self):
        assert not re.search(r"\b(nan|inf|False)\b|<NA>", self.text), re.search(
            r".*(\b(nan|inf|False)\b|<NA>).*", self.text
        )[0]
        names = {getattr(block, "name", None) for block in self.blocks}
        assert set(re.findall("\ufdd0(?:tbl|fig)-(.*?)\ufdd1", self.text)) <= names


def run_stages(params, draw=False, **overrides):
    """Saving a figure is most of a stage's time, so it is skipped unless `draw`."""
    blocks, release = [], stage.release

    def collect(*arguments):
        blocks.append(release(*arguments))
        return blocks[-1] if draw or not hasattr(blocks[-1], "figure") else Answer("")

    with mock.patch.object(stage, "release", collect), mock.patch.object(stage, "display"):
        for step in plan_stages(load_params(params, **overrides)):
            namespace = {}
            for cell in step.cells:
                if cell["cell_type"] == "code":
                    exec(compile(cell["source"], step.path.name, "exec"), namespace)
                if "parameters" in cell["metadata"]["tags"]:
                    namespace |= {"params": str(params), "overrides": overrides}
    return Shown(blocks)


def run_on(frame, folder, draw=False, **settings):
    """For a frame of tests/consortia.py."""
    frame.to_csv(folder / "data.csv", index=False)
    usual = {"data": "data.csv", "study": "study", "outcome": "y", "predictors": ["a", "b", "c"]}
    (folder / "params.yml").write_text(json.dumps(usual | settings))
    return run_stages(folder / "params.yml", draw)
