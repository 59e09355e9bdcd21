"""Which workflows can use a key. The others refuse it, since ignoring it would mislead."""

from typing import Self

from pydantic import model_validator

from ipdma.params.section import CommonParams

KEYS_BY_WORKFLOWS = {
    ("develop",): ("model", "shapes", "interactions", "selection", "bootstrap", "candidates", "sample_size"),
    ("validate",): ("models", "good_performance", "compare", "markers", "updating"),
    ("review",): (
        *("columns", "reported_confidence", "horizon_choice", "drivers", "rule"),
        *("paper", "independent_rows"),
        *("literature", "aggregation", "adaptation", "synthesis"),
    ),
    ("develop", "validate"): (
        *("missing", "studies", "study_facts", "search", "subgroups", "decision_thresholds"),
    ),
}


class WorkflowParams(CommonParams):
    @model_validator(mode="after")
    def _keys_suit_the_workflow(self) -> Self:
        fields = type(self).model_fields
        for workflows, keys in KEYS_BY_WORKFLOWS.items():
            for key in () if self.workflow in workflows else keys:
                if getattr(self, key) != fields[key].get_default(call_default_factory=True):
                    needed = " or ".join(f"`workflow: {workflow}`" for workflow in workflows)
                    raise ValueError(
                        f"`{key}` needs {needed}. The {self.workflow} workflow has no use for it"
                    )
        return self
