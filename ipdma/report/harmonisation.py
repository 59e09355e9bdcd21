"""What was done to the data, and what remains to be asked of their owners."""

import pandas as pd

from ipdma.analysis.studies import Changes
from ipdma.data.cohort import Cohort
from ipdma.report import numbers
from ipdma.report.blocks import Block, Table, Text, ref
from ipdma.report.flow_diagram import bounded
from ipdma.report.tables import sentences

PRIVATE = "A query that could give away a small count is never printed here, but ipdma check lists any."


def harmonisation_table(changes: Changes) -> list[Block]:
    data = changes.table
    shown = pd.DataFrame({"Column": data["column"], "Step": data["step"]})
    if any(changes.studies):
        shown["Which studies"] = [numbers.listed(studies) or "All" for studies in changes.studies]
    if any(most for _, most in changes.bounds):
        shown["Values made missing"] = [bounded(counts) if counts[1] else "" for counts in changes.bounds]
    note = "Columns that are not listed were used as they stood. An empty cell is always missing."
    if data["made_missing"].hasnans:
        note += " A count is a range where it would reveal a small one in some study."
    text = f"{ref('tbl', 'harmonisation')} lists every change between the data as supplied and as analysed."
    return [
        Text(text),
        Table("harmonisation", "Harmonisation steps.", data, shown, note, covers=("harmonisation",)),
    ]


def query_table(changes: Changes, cohort: Cohort) -> list[Block]:
    data, private = changes.queries, changes.has_private_queries and PRIVATE
    if data.empty:
        return [
            Text(
                sentences(
                    "The screening of the data raised no queries" + (" to print." if private else "."),
                    private,
                )
            )
        ]
    labels = {name: variable.label for name, variable in cohort.variables.items()}
    labels |= {cohort.endpoint.column: cohort.endpoint.label, "": "Whole rows"}
    rows = [
        (labels.get(column, column), query, numbers.listed(group["study"], 10))
        for (column, query), group in data.groupby(["column", "query"], sort=False)
    ]
    text = (
        f"The screening raised the queries in {ref('tbl', 'data_queries')}. A query is a question for the "
        "study’s owner and not a correction: the values were analysed as they stood, apart from the steps "
        "above."
    )
    shown = pd.DataFrame(rows, columns=["Variable", "Query", "Which studies"])
    return [Text(sentences(text, private)), Table("data_queries", "Data queries.", data, shown)]
