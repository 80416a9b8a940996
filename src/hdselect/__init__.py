"""Which variables matter, and how sure can I be? Selection for many correlated variables and few samples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from hdselect import baselines as baselines
    from hdselect import datasets as datasets
    from hdselect import diagnostics as diagnostics
    from hdselect import metrics as metrics
    from hdselect import plot as plot
    from hdselect import preprocessing as preprocessing
    from hdselect import studies as studies
    from hdselect.core.enet import enet_path as enet_path
    from hdselect.data.dataset import Dataset as Dataset
    from hdselect.errors import DataWarning as DataWarning
    from hdselect.errors import InputError as InputError
    from hdselect.methods.hilasso.estimator import HiLasso as HiLasso
    from hdselect.methods.marginal.estimator import Marginal as Marginal
    from hdselect.methods.panel.estimator import Panel as Panel
    from hdselect.methods.spike_slab.estimator import SpikeSlab as SpikeSlab
    from hdselect.methods.spls.all_possible import AllPossibleSPLS as AllPossibleSPLS
    from hdselect.methods.spls.classifier import SPLSClassifier as SPLSClassifier
    from hdselect.methods.spls.cv import SPLSCV as SPLSCV
    from hdselect.methods.spls.single import SPLS as SPLS
    from hdselect.workflow.analyse import analyse as analyse
    from hdselect.workflow.external_validation import Validation as Validation
    from hdselect.workflow.external_validation import validate as validate
    from hdselect.workflow.persistence import load as load
    from hdselect.workflow.persistence import save as save
    from hdselect.workflow.reading import read as read
    from hdselect.workflow.result import Result as Result
    from hdselect.workflow.saved_model import SavedModel as SavedModel
else:
    # Loaded on first use, so that the command line answers --help without importing scikit-learn.
    _MODULE_BY_EXPORT = {
        "AllPossibleSPLS": "methods.spls.all_possible",
        "DataWarning": "errors",
        "Dataset": "data.dataset",
        "HiLasso": "methods.hilasso.estimator",
        "InputError": "errors",
        "Marginal": "methods.marginal.estimator",
        "Panel": "methods.panel.estimator",
        "Result": "workflow.result",
        "SPLS": "methods.spls.single",
        "SPLSCV": "methods.spls.cv",
        "SPLSClassifier": "methods.spls.classifier",
        "SavedModel": "workflow.saved_model",
        "SpikeSlab": "methods.spike_slab.estimator",
        "Validation": "workflow.external_validation",
        "analyse": "workflow.analyse",
        "enet_path": "core.enet",
        "load": "workflow.persistence",
        "read": "workflow.reading",
        "save": "workflow.persistence",
        "validate": "workflow.external_validation",
    }
    _SUBMODULES = ("baselines", "datasets", "diagnostics", "metrics", "plot", "preprocessing", "studies")

    __all__ = [*_MODULE_BY_EXPORT, *_SUBMODULES]

    def __getattr__(name: str) -> Any:
        if name in _MODULE_BY_EXPORT:
            return getattr(import_module(f"{__name__}.{_MODULE_BY_EXPORT[name]}"), name)
        if name in _SUBMODULES:
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
