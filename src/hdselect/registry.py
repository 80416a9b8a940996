"""The registry of methods, from which `analyse`, its input checks, `compare` and the studies are derived."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn.utils.validation import has_fit_parameter

from hdselect import baselines
from hdselect.core.inputs import check_choice
from hdselect.core.outcomes import OutcomeType
from hdselect.core.selector import Selector
from hdselect.errors import InputError, format_option, is_cli_context
from hdselect.methods.hilasso.estimator import HiLasso
from hdselect.methods.marginal.estimator import Marginal
from hdselect.methods.panel.estimator import Panel
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.methods.spls.classifier import SPLSClassifier
from hdselect.methods.spls.cv import SPLSCV


@dataclass(frozen=True)
class MethodSpec:
    """An estimator class with fixed parameters. The class declares its outcome types, and its `fit` its arguments."""

    label: str
    estimator_class: type[Selector]
    params: Mapping[str, Any] = field(default_factory=dict)
    controls_errors: bool = False
    """Whether it controls false positives, and so should select nothing from noise."""
    command: str = ""
    python_name: str = ""
    """The name by which Python callers run the method, if that is not the name of `estimator_class`."""

    @property
    def invocation(self) -> str:
        """The command or Python name by which the caller can run the method; empty if there is none."""
        if is_cli_context():
            return f"hdselect {self.command}" if self.command else ""
        return self.python_name or self.estimator_class.__name__

    def describe_unsupported_input(self, outcome_type: OutcomeType, fit_arguments: Collection[str]) -> str:
        """Return a phrase for `outcome_type` or the first of `fit_arguments` that is unsupported, or else ""."""
        if outcome_type not in self.estimator_class.outcome_types:
            return outcome_type.description
        descriptions = {
            "groups": f"grouped samples ({format_option('groups')}, or repeated IDs)",
            "strata": f"strata ({format_option('strata')})",
            "sample_weight": "sample weights",
        }
        for name in fit_arguments:
            if not has_fit_parameter(self.estimator_class, name):
                return descriptions[name]
        return ""


_PERMUTATION_TEST = {"test": "permutation"}
_MIN_RULE = {"rule": "min"}
_ONE_SE_RULE = {"rule": "1se"}

METHODS = {
    "hilasso": MethodSpec("Hi-LASSO", HiLasso, _PERMUTATION_TEST, controls_errors=True, command="hilasso"),
    "hilasso-binomial": MethodSpec("Hi-LASSO (paper's test)", HiLasso, {"test": "binomial"}, command="hilasso"),
    "spikeslab": MethodSpec("SpikeSlab", SpikeSlab, controls_errors=True, command="spikeslab"),
    "marginal": MethodSpec("Single-variable tests", Marginal, controls_errors=True),
    "panel": MethodSpec("Panel", Panel, command="analyse"),
    "spls": MethodSpec("All-possible SPLS", AllPossibleSPLS, _PERMUTATION_TEST, controls_errors=True, command="spls"),
    "spls-cv": MethodSpec("Sparse PLS", SPLSCV, command="spls"),
    "spls-da": MethodSpec("Sparse PLS discriminant analysis", SPLSClassifier, command="spls"),
    "stochastic-lasso": MethodSpec("Stochastic LASSO", baselines.StochasticLasso),
    "lasso": MethodSpec("LASSO (min)", baselines.Lasso, _MIN_RULE),
    "lasso-1se": MethodSpec("LASSO (1se)", baselines.Lasso, _ONE_SE_RULE),
    "elastic-net": MethodSpec("Elastic net (min)", baselines.ElasticNet, _MIN_RULE),
    "elastic-net-1se": MethodSpec("Elastic net (1se)", baselines.ElasticNet, _ONE_SE_RULE),
    "adaptive-lasso": MethodSpec("Adaptive LASSO (min)", baselines.AdaptiveLasso, _MIN_RULE),
    "adaptive-lasso-1se": MethodSpec("Adaptive LASSO (1se)", baselines.AdaptiveLasso, _ONE_SE_RULE),
    "relaxed-lasso": MethodSpec("Relaxed LASSO (min)", baselines.RelaxedLasso, _MIN_RULE),
    "relaxed-lasso-1se": MethodSpec("Relaxed LASSO (1se)", baselines.RelaxedLasso, _ONE_SE_RULE),
    "random-lasso": MethodSpec("Random LASSO", baselines.RandomLasso),
    "random-lasso-benchmark": MethodSpec(
        "Random LASSO (benchmark form)", baselines.RandomLasso, {"variant": "benchmark"}
    ),
    "recursive-random-lasso": MethodSpec("Recursive Random LASSO", baselines.RecursiveRandomLasso),
    "precision-lasso": MethodSpec("Precision LASSO", baselines.PrecisionLasso),
}


def create_estimator(name: str) -> Selector:
    """Return a new estimator for the method `name`."""
    check_choice("A method", name, list(METHODS))
    return METHODS[name].estimator_class(**METHODS[name].params)


def create_estimators_by_label(names: Iterable[str]) -> dict[str, Selector]:
    """Return a new estimator for each distinct one of `names`, keyed by the method's label."""
    estimators = {name: create_estimator(name) for name in ([names] if isinstance(names, str) else names)}
    if not estimators:
        raise InputError("At least one method is needed.")
    return {METHODS[name].label: estimator for name, estimator in estimators.items()}


def get_method_spec(estimator: Selector) -> MethodSpec:
    """Return the entry of the nearest base class whose fixed parameters `estimator` has, or else a generic entry."""
    estimator_params = estimator.get_params(deep=False)
    compatible_specs = [
        spec
        for spec in METHODS.values()
        if all(estimator_params.get(key) == value for key, value in spec.params.items())
    ]
    for ancestor in type(estimator).__mro__:
        matches = [spec for spec in compatible_specs if spec.estimator_class is ancestor]
        if matches:
            return max(matches, key=lambda spec: len(spec.params))
    return MethodSpec(type(estimator).__name__, type(estimator))


def clone_with_params[Estimator: Selector](estimator: Estimator, **params: Any) -> Estimator:
    """Return an unfitted copy of `estimator` with `params`, ignoring those that it does not accept."""
    estimator_params = estimator.get_params(deep=False)
    accepted_params = {name: value for name, value in params.items() if name in estimator_params}
    return type(estimator)(**(estimator_params | accepted_params))
