"""The cause-specific hazard ratios beside those of the Fine–Gray model."""

from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.causes import SUBDISTRIBUTION, CauseSpecific
from ipdma.data.roster import SHOWN
from ipdma.report import numbers
from ipdma.report.blocks import Block, Method, Table, Text, cite, ref
from ipdma.report.tables import cells, marks_note, sentences

HEADINGS = {
    SUBDISTRIBUTION: ("Subdistribution", "Event"),
    "event": ("Cause-specific", "Event"),
    "competing": ("Cause-specific", "Competing event"),
}


def hazard_ratios(result: CauseSpecific | None) -> list[Block]:
    if result is None:
        return []
    table, level = result.table, numbers.level_label(result.level)
    shown = {("", "Predictor"): table.drop_duplicates("term")["label"].tolist()}
    for hazard, rows in table.groupby("hazard", sort=False):
        shown[HEADINGS[hazard]] = cells(rows, _ratio)
    note = sentences(
        f"Pooled hazard ratios with {level} confidence intervals.",
        marks_note(table),
    )
    text = (
        "A subdistribution hazard ratio shows how a predictor moves the risk of the event, which it can also "
        f"do by making the competing event more or less likely to come first. {ref('tbl', 'cause_specific')} "
        "tells these routes apart: a cause-specific hazard ratio is about the rate of one kind of event "
        "among those who have had neither."
    )
    method = (
        "A Cox model with the same terms was fitted for each cause, with the other censored, and pooled in "
        f"the same way {cite('latouche2013')}. All competing events count as one cause."
    )
    caption = "Subdistribution and cause-specific hazard ratios."
    return [
        Method("Cause-specific hazards", method),
        Text(text),
        Table("cause_specific", caption, table, pd.DataFrame(shown), note),
    ]


def _ratio(row: Any) -> str:
    if row.status != SHOWN:
        return numbers.NOT_AVAILABLE
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp([row.estimate, row.lower, row.upper])
    return numbers.with_interval(ratio, lower, upper, numbers.digits_for([row.se]))
