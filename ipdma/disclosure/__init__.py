"""Disclosure control: all that stands between a complete result and the output folder.

`protect` gives the copy of a result that tables, figures, sentences and model files may be made from, and
`gate.release` checks each block on its way into the report.
"""

from ipdma.disclosure import curves, descriptions, equations, gaps, literature, models, performance
from ipdma.disclosure.census import Census
from ipdma.disclosure.rules import protect

# Importing those modules registers their rules.
__all__ = [
    "Census",
    "curves",
    "descriptions",
    "equations",
    "gaps",
    "literature",
    "models",
    "performance",
    "protect",
]
