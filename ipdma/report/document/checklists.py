"""Reporting checklists: where each item is addressed, and which are still open."""

import csv
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from ipdma.errors import ParamsError
from ipdma.params import Params
from ipdma.params.text import suggestion
from ipdma.report.blocks import Block, Text, cite, mark
from ipdma.report.document.elements import LAYOUT, Grid, Section
from ipdma.report.document.topics import TOPICS


@dataclass(frozen=True)
class Item:
    number: str
    part: str
    wording: str
    topics: tuple[str, ...]
    only_for: str


@dataclass(frozen=True)
class Checklist:
    name: str
    title: str
    citation: str = ""

    @property
    def items(self) -> list[Item]:
        with (LAYOUT / "checklists" / f"{self.name}.csv").open(encoding="utf-8") as file:
            _, *rows = csv.reader(file)
        return [
            Item(number, part, words, tuple(topics.split()), only)
            for number, part, words, topics, only in rows
        ]


CHECKLISTS = {
    each.name: each
    for each in (
        Checklist("tripod_cluster", "TRIPOD-Cluster", "debray2023cluster"),
        Checklist("tripod_ai", "TRIPOD+AI", "collins2024tripod"),
        Checklist("tripod_2015", "TRIPOD 2015", "collins2015tripod"),
        Checklist("review", "Review of prediction models", "snell2023srma"),
    )
}


@dataclass
class Coverage:
    """The sections in which each topic is addressed."""

    by_analysis: dict[str, list[Section]] = field(default_factory=lambda: defaultdict(list))
    by_authors: dict[str, list[Section]] = field(default_factory=lambda: defaultdict(list))

    def sections(self, topic: str) -> list[Section]:
        return [*self.by_authors[topic], *self.by_analysis[topic]]

    def complete(self, topic: str) -> bool:
        return bool(self.by_authors[topic] or (self.by_analysis[topic] and not TOPICS[topic].needs_authors))


def suited_to(workflow: str) -> list[Checklist]:
    return [each for each in CHECKLISTS.values() if (each.name == "review") == (workflow == "review")]


def chosen_checklists(settings: Params) -> list[Checklist]:
    if settings.checklists is not None:
        return [CHECKLISTS[name] for name in dict.fromkeys(settings.checklists)]
    return suited_to(settings.workflow)[: None if settings.audience == "supplement" else 1]


def topics_named(key: str, settings: Params, where: str) -> tuple[str, ...]:
    """A topic by its name or heading, or the topics of an item of the first checklist."""
    checklist = (chosen_checklists(settings) or suited_to(settings.workflow))[0]
    known = {item.number.lower(): item.topics for item in checklist.items}
    for name, topic in TOPICS.items():
        known |= {topic.heading.lower(): (name,), name: (name,), name.replace("_", " "): (name,)}
    words = key.lower().strip().removeprefix("item ")
    number, _, rest = words.partition(" ")
    number = number.rstrip(".:)")
    for candidate in (words, rest.strip(), number) if number[:1].isdigit() else (words,):
        if candidate in known:
            return known[candidate]
    raise ParamsError(
        f"{where}: {key!r} is neither a topic nor an item of {checklist.title}.{suggestion(words, TOPICS)} "
        f"The topics are {', '.join(TOPICS)}."
    )


def not_applicable(settings: Params) -> set[str]:
    return {name for key in settings.not_applicable for name in topics_named(key, settings, "not_applicable")}


def introduction() -> Text:
    return Text(
        "An item is reported if an analysis that addresses it ran or the authors wrote its text, partly "
        "open if some of it is still to be written, and otherwise open. This locates material; it does not "
        "judge whether a guideline is met. The topics are short paraphrases, written by a language model: "
        f"for the official wording, see {mark('url', 'https://www.tripod-statement.org')}."
    )


def filled_in(checklist: Checklist, coverage: Coverage, settings: Params) -> list[Block]:
    rows, part, excused = [], "", not_applicable(settings)
    tally = Counter[str]()
    for item in checklist.items:
        if item.part != part:
            part = item.part
            rows.append([part, "", "", ""])
        status = _status(item, coverage, settings.workflow, excused)
        tally[status.lower()] += 1
        sections = dict.fromkeys(section for topic in item.topics for section in coverage.sections(topic))
        places = [] if status == "Not applicable" else [mark("place", each.anchor) for each in sections]
        rows.append([item.number, item.wording, status, "; ".join(places)])
    order = ("reported", "partly open", "open", "not applicable")
    counts = ", ".join(f"{tally[status]} {status}" for status in order if tally[status])
    source = (
        f"The topics are modelled on TRIPOD-SRMA {cite(checklist.citation)}; the numbers are ipdma's own."
        if checklist.name == "review"
        else f"Item numbers are those of {checklist.title} {cite(checklist.citation)}."
    )
    return [
        Text(f"{source} Of {tally.total()} items: {counts}."),
        Grid(["Item", "Topic", "Status", "Section"], rows),
    ]


def _status(item: Item, coverage: Coverage, workflow: str, excused: Collection[str]) -> str:
    if item.only_for not in ("", workflow):
        return "Not applicable"
    topics = [topic for topic in item.topics if topic not in excused or coverage.sections(topic)]
    if not topics:
        return "Not applicable"
    if all(map(coverage.complete, topics)):
        return "Reported"
    return "Partly open" if any(map(coverage.sections, topics)) else "Open"
