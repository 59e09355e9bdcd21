"""Clinical prediction models from the individual participant data of many studies."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command starts without numpy and pandas.
_EXPORTS = {
    "api": [
        *("read_cohort", "fit_studies", "pool_coefficients", "compare_variants", "explain_heterogeneity"),
        *("cross_validate", "calibration_curves", "fit_final_model", "saved_model", "compare_case_mix"),
    ],
    "analysis.agreement": ["compare_predictions"],
    "analysis.predict": ["predict"],
    "data.demo": ["simulate_consortium"],
    "data.model_file": ["load_model"],
    "errors": ["IpdmaError"],
    "params": ["load_params"],
    "params.develop": ["GlobalModel"],
    "run.project": ["run_project"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ipdma' has no attribute '{name}'")
    return getattr(import_module(f"ipdma.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
