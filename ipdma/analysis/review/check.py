"""Read a review's inputs as its stages would, without pooling anything."""

from ipdma.analysis.estimates import LABELS
from ipdma.analysis.review.performance import restore_performance
from ipdma.data.check import Checked
from ipdma.data.review.literature import read_published
from ipdma.data.review.rule import read_rule
from ipdma.data.review.target import read_participants, read_target
from ipdma.data.review.validations import Validations, read_validations
from ipdma.params import Params


def check_review(settings: Params) -> Checked:
    if settings.columns:
        validations = read_validations(settings)
        table = restore_performance(validations, settings.horizon_choice).table
        lines = [f"The table has {len(validations.rows):,} validations.", *_dependence(validations)]
        for measure, uses in table.groupby("measure", sort=False)["use"]:
            counts = ", ".join(f"{use} {count:,}" for use, count in uses.value_counts().items())
            lines.append(f"For the {LABELS[str(measure)]}: {counts}.")
        return Checked("\n".join(lines), validations.source.queries)
    if settings.rule:
        rule = read_rule(settings)
        summary = (
            f"{len(rule.studies)} validation studies, with {rule.n.sum():,.0f} participants in "
            f"{len(rule.strata)} strata."
        )
        return Checked("\n".join([summary, *_dependence(rule.validations)]), rule.validations.source.queries)
    lines = []
    for route in settings.literature_routes:
        coding = (read_target if route == "synthesis" else read_participants)(settings).coding
        published = read_published(settings, coding, route)
        lines.append(f"{route}: {len(published.rows)} coefficients from {published.n_papers} publications.")
        lines += [f"  Not used. {entry}" for entry in published.unused]
    return Checked("\n".join(lines), published.source.queries)


def _dependence(validations: Validations) -> list[str]:
    if not (papers := validations.papers):
        return []
    return [f"Papers, by `{papers.column}`: {papers.count:,}. Rows from one paper are pooled as dependent."]
