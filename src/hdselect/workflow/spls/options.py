"""The options of `hdselect spls` that are not parameters of the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hdselect.core import inputs
from hdselect.core.outcomes import Binary, Multiclass, MultiOutput, OutcomeType
from hdselect.data.loader import describe_file
from hdselect.errors import InputError, format_parameter_name
from hdselect.io.reader import split_object_name
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.methods.spls.path import DEFAULT_ETAS, check_etas

_RANKING_SETTINGS = ["by", "cut_points", "permutations", "drop_influential"]
_INAPPLICABLE_SETTINGS: dict[OutcomeType, list[str]] = {
    Binary: ["drop_influential"],
    MultiOutput: _RANKING_SETTINGS,
    Multiclass: [*_RANKING_SETTINGS, "seed_experiment", "bootstrap"],
}
_MIN_COUNTS = {"folds": 2, "seed_experiment": 1, "bootstrap": 2}


@dataclass(frozen=True)
class SPLSOptions:
    """The options of `hdselect spls`, under the names that its `--help` documents."""

    scale: bool | None = None
    folds: str | int | None = None
    log: str | Sequence[str] | None = None
    ceiling: float | None = None
    influence: float = 2.5
    drop_influential: bool = False
    by: str | None = None
    cut_points: float | Sequence[float] | None = None
    rank_covariates: bool = False
    seed_experiment: int | None = None
    bootstrap: int | None = None
    labels: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, minimum in _MIN_COUNTS.items():
            if getattr(self, name) not in (None, "loo"):
                inputs.check_count(name, getattr(self, name), minimum)
        if not self.influence > 0:
            raise InputError(f"{format_parameter_name('influence')} must be above 0; got {self.influence:g}.")
        if not all(0 < cut_point <= 100 for cut_point in self.sorted_cut_points or ()):
            raise InputError(f"{format_parameter_name('cut_points')} are percentages, above 0 and at most 100.")
        if self.labels is not None and not split_object_name(Path(self.labels))[0].is_file():
            raise InputError(f"There is no file {Path(self.labels)}.")

    @property
    def log_columns(self) -> Sequence[str] | None:
        """`log` as a sequence of names or patterns."""
        return [self.log] if isinstance(self.log, str) else self.log

    @property
    def sorted_cut_points(self) -> list[float] | None:
        """The distinct `cut_points`, in ascending order."""
        return None if self.cut_points is None else sorted(set(np.ravel(self.cut_points).tolist()))


def check_estimator(estimator: AllPossibleSPLS) -> None:
    """Raise `InputError` for an invalid level or grid, before any file is read."""
    inputs.check_proportion("alpha", estimator.alpha)
    check_etas(format_parameter_name("etas"), estimator.etas)
    if estimator.max_components is not None:
        inputs.check_count("max_components", estimator.max_components)


def get_spls_settings(estimator: AllPossibleSPLS, options: SPLSOptions) -> dict[str, Any]:
    """Return the entries of run.json."""
    settings = {
        "alpha": estimator.alpha,
        "permutations": estimator.n_permutations,
        "max_components": estimator.max_components,
        "etas": None if estimator.etas is DEFAULT_ETAS else list(estimator.etas),
        "scale": options.scale,
        "folds": options.folds,
        "log": options.log_columns,
        "ceiling": options.ceiling,
        "influence": options.influence,
        "drop_influential": options.drop_influential,
        "by": options.by,
        "cut_points": options.sorted_cut_points,
        "rank_covariates": options.rank_covariates,
        "seed_experiment": options.seed_experiment,
        "bootstrap": options.bootstrap,
    }
    if options.labels is not None:
        path = Path(options.labels)
        settings["labels"] = f"{path.name}, SHA-256 {describe_file(path)['sha256']}"
    return settings


def check_applicable(settings: dict[str, Any], outcome_type: OutcomeType) -> None:
    """Raise `InputError` if one of the `settings` is set but does not apply to `outcome_type`."""
    for name in _INAPPLICABLE_SETTINGS.get(outcome_type, ()):
        if settings[name]:
            raise InputError(f"{format_parameter_name(name)} does not apply to {outcome_type.description}.")
