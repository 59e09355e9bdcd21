"""Check a project's data without analysing them, and write the queries for each study's owner."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ipdma.data.cells import Cells
from ipdma.data.cohort import Cohort
from ipdma.data.history import Query, Step
from ipdma.data.load import Loading
from ipdma.data.queries import Finding
from ipdma.errors import DataError
from ipdma.params import Params
from ipdma.params.text import some

_MOST_ROWS_LISTED = 1000


@dataclass(frozen=True)
class Checked:
    summary: str
    queries: tuple[Query, ...] = ()
    files: tuple[Path, ...] = ()
    """One list of queries for each study that has any. They name rows, so they are private."""

    def __str__(self) -> str:
        studies: dict[tuple[str, str], list[str]] = {}
        for query in self.queries:
            studies.setdefault((query.column, query.text), []).append(query.study)
        lines = [self.summary, "Data queries:"] if studies else [self.summary]
        for (column, text), names in studies.items():
            lines.append(f"  {column or 'Rows'} in {some(names)}: {text}")
        if self.files:
            lines.append(f"The queries for each study's owner are in {self.files[0].parent}")
        return "\n".join(lines)


def check_project(
    settings: Params, private_folder: Path, further: Callable[[Cohort, Params], None]
) -> Checked:
    """Writes the queries, raises one `DataError` with every problem, then makes the `further` checks."""
    loading = Loading(settings)
    files = _write_queries(loading.findings, loading.ids, private_folder / "queries")
    try:
        cohort = loading.cohort()
    except DataError as error:
        where = f"\nThe queries for the studies' owners are in {files[0].parent}." if files else ""
        raise DataError(f"{error}{where}") from error
    further(cohort, settings)
    return Checked(_summary(cohort, loading.decisions), cohort.history.queries, files)


def _summary(cohort: Cohort, decisions: list[Step]) -> str:
    roster = cohort.roster
    studies = "1 study" if len(roster.studies) == 1 else f"{len(roster.studies):,} studies"
    lines = [
        f"{roster.n.sum():,} participants in {studies} can be analysed, with {roster.events.sum():,} events."
    ]
    lines += [f"{step.column}: {step.action}." for step in decisions]
    for exclusion in cohort.history.exclusions:
        emptied = f", with all of {', '.join(exclusion.emptied)}" if exclusion.emptied else ""
        lines.append(
            f"Left out: {sum(exclusion.counts.values()):,}{emptied}. {exclusion.reason.rstrip('.')}."
        )
    return "\n".join(lines)


def _write_queries(findings: list[Finding], ids: Cells | None, folder: Path) -> tuple[Path, ...]:
    for stale in folder.glob("*.txt"):
        stale.unlink()
    by_study: dict[str, list[Finding]] = {}
    for finding in findings:
        by_study.setdefault(finding.query.study, []).append(finding)
    files: dict[str, Path] = {}
    for study, own in by_study.items():
        stem = "queries_" + re.sub(r"[^A-Za-z0-9]+", "_", study).strip("_")[:60]
        while stem.lower() in files:
            stem += f"_{len(files)}"
        files[stem.lower()] = path = folder / f"{stem}.txt"
        items = [f"{number}. {_written_out(finding, ids)}" for number, finding in enumerate(own, start=1)]
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text("\n\n".join([f"Data queries for {study}", *items]) + "\n", encoding="utf-8")
    return tuple(files.values())


def _written_out(finding: Finding, ids: Cells | None) -> str:
    query, cells = finding.query, finding.cells
    lines = [f"{query.column}{': ' if query.column else ''}{query.text}. {finding.detail}".strip()]
    if cells and finding.rows is not None:
        for row in finding.rows[:_MOST_ROWS_LISTED]:
            who = f", {ids.name} {ids.place(row)}" if ids else ""
            lines.append(f"   {cells.place(row)}{who}" + (f": {cells.text_at(row)}" if query.column else ""))
        if len(finding.rows) > _MOST_ROWS_LISTED:
            lines.append(f"   and {len(finding.rows) - _MOST_ROWS_LISTED:,} more")
    return "\n".join(lines)
