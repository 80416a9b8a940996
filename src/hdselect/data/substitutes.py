"""Substitutes: variables that can replace a panel member which a new cohort lacks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.harmonization import iter_observed_blocks
from hdselect.errors import InputError, format_option
from hdselect.io.column_lookup import MissingColumnError
from hdselect.io.messages import DataMessage, format_list

if TYPE_CHECKING:
    from hdselect.data.dataset import Dataset

MIN_SUBSTITUTE_CORRELATION = 0.5
"""The absolute correlation with a member from which a substitute is listed and saved. Heuristic."""


class Substitute(NamedTuple):
    """The regression of a member on the variable `name` in training, with an intercept per stratum."""

    name: str
    correlation: float
    slope: float
    intercept: float
    stratum_intercepts: dict[str, float]

    def predict_member(self, values: Array, strata: Array) -> Array:
        """Return the member's expected value, given the substitute's `values` and each sample's stratum label."""
        intercepts = np.array([self.stratum_intercepts.get(label, self.intercept) for label in strata])
        return np.asarray(intercepts + self.slope * values)


def fit_substitutes(dataset: Dataset, candidates: pd.DataFrame) -> dict[str, list[Substitute]]:
    """Regress each member on its substitutes, best first. `candidates` has the columns of `Panel.substitutes_`."""
    indicators = list(dataset.pipeline.get_indicator_fill_values())
    is_numeric = ~candidates[["member", "substitute"]].isin(indicators).any(axis=1)
    candidates = candidates[is_numeric & (candidates["correlation"].abs() >= MIN_SUBSTITUTE_CORRELATION)]
    substitutes: dict[str, list[Substitute]] = {}
    for member, name, correlation in candidates.itertuples(index=False):
        pair = dataset.winsorized.X[[member, name]]
        values = np.hstack([block for _, block in iter_observed_blocks(pair, np.arange(2), dataset.missing_mask)])
        observed = pd.DataFrame(values, dataset.stratum_labels, ["member", "substitute"]).dropna()
        by_stratum = observed.groupby(level=0, sort=False)
        centered = observed - by_stratum.transform("mean").to_numpy()
        if not centered["substitute"].any():
            continue
        slope = float(np.linalg.lstsq(centered[["substitute"]], centered["member"])[0][0])
        residuals = observed["member"] - slope * observed["substitute"]
        has_baselines = dataset.strata is not None and not dataset.design.is_matched
        stratum_intercepts = residuals.groupby(level=0).mean().to_dict() if has_baselines else {}
        substitute = Substitute(name, correlation, slope, float(residuals.mean()), stratum_intercepts)
        substitutes.setdefault(member, []).append(substitute)
    return substitutes


def select_substitutes(
    requests: str | Sequence[str] | Mapping[str, str], substitutes: Mapping[str, list[Substitute]]
) -> dict[str, Substitute]:
    """Return the saved substitute that each of `requests`, "MEMBER=SUBSTITUTE" or a dict entry, names."""
    if isinstance(requests, Mapping):
        requests = [f"{member}={name}" for member, name in requests.items()]
    choices = {f"{member}={item.name}": (member, item) for member, items in substitutes.items() for item in items}
    selected: dict[str, Substitute] = {}
    for request in [requests] if isinstance(requests, str) else requests:
        if request not in choices:
            nearest = [choice for choice in choices if choice.startswith(f"{request.partition('=')[0]}=")]
            available = f"It has {format_list(nearest or list(choices), 10)}." if choices else "It has none."
            raise InputError(f"{format_option('substitute', request)} is no substitute of this model. {available}")
        member, item = choices[request]
        if selected.setdefault(member, item) != item:
            raise InputError(f"{member} takes one substitute; got {selected[member].name} and {item.name}.")
    return selected


def apply_substitutes(
    values: Array, variables: list[str], selected: Mapping[str, Substitute], strata: Array, notes: list[DataMessage]
) -> Array:
    """Return `values` with the column of each `selected` member, which holds its substitute, on the member's scale."""
    for member in filter(selected.__contains__, variables):
        substitute = selected[member]
        index = variables.index(member)
        values = values.copy(order="F")
        values[:, index] = substitute.predict_member(values[:, index], strata)
        text = (
            f"{member} was estimated from {substitute.name}, by their regression in training (slope "
            f"{substitute.slope:.3g}, correlation {substitute.correlation:.2f}). The score of training does not "
            "describe these predictions."
        )
        notes.append(DataMessage("substituted", text, [member, substitute.name], warning=True))
    return values


@contextmanager
def suggest_substitutes(substitutes: Mapping[str, list[Substitute]], prefixes: Sequence[str]) -> Iterator[None]:
    """Add its saved substitutes to each error of the block about a missing member. `prefixes` are the tables'."""

    def describe_problem(problem: object) -> str:
        if not isinstance(problem, MissingColumnError):
            return str(problem)
        names = (prefix + problem.column_name for prefix in ("", *prefixes))
        member = next(filter(substitutes.__contains__, names), None)
        if member is None:
            return str(problem)
        items = substitutes[member]
        listed = format_list([f"{item.name} ({item.correlation:.2f})" for item in items])
        return (
            f"{problem} Its substitutes, with their correlations in training: {listed}. To use one, give "
            f"{format_option('substitute', f'{member}={items[0].name}')}."
        )

    try:
        yield
    except InputError as error:
        problems = [error] if isinstance(error, MissingColumnError) else error.args
        if not any(isinstance(problem, MissingColumnError) for problem in problems):
            raise
        raise InputError(*map(describe_problem, problems)) from None
