"""Names that several stages use."""

from ipdma.report.blocks import cite
from ipdma.stats.variants import Structure

VARIANT_NAMES = {
    "single_fit": "Single fit",
    "common_effect": "Common effect",
    "rank_1": "Rank 1",
    "rank_2": "Rank 2",
    "fully_stratified": "Fully stratified",
}
VARIANT_MODELS = {
    "single_fit": "single-fit model",
    "common_effect": "common-effect model",
    "rank_1": "rank-1 model",
    "rank_2": "rank-2 model",
    "fully_stratified": "fully stratified model",
}
VARIANT_MEANINGS = {
    "single_fit": "all studies share one baseline risk and one set of effects",
    "common_effect": "baseline risk varies between studies but the effects do not",
    "rank_1": "baseline risk varies between studies and the effects vary together, in proportion",
    "rank_2": "baseline risk varies between studies and the effects vary along two directions",
    "fully_stratified": "baseline risk and each effect vary between studies",
}

CONTRASTS_NOTE = (
    "A curve is read between its quartiles and from its median to the 5th and 95th centiles, where these "
    "differ, and an interaction at stated values. The terms’ own coefficients are in this table’s CSV file."
)
VARYING_MODEL = (
    "In that model the baseline risk, the overall strength of the effects and each effect vary between "
    "studies. Each study’s mean predictors enter it too, so that effects are estimated within studies "
    f"{cite('mundlak1978')}."
)


def model_name(structure: Structure) -> str:
    name = VARIANT_MODELS[structure.variant]
    per_study = structure.variant == "common_effect" and structure.per_study_intercepts
    return f"{name} with an intercept per study" if per_study else name
