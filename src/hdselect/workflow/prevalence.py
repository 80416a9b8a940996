"""Shift a model's probabilities from the share of cases in training to that of another population."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logit

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.outcomes import Binary, Outcome
from hdselect.errors import InputError, format_parameter_name
from hdselect.io.table import RawTable
from hdselect.stats.calibration import solve_intercept
from hdselect.workflow.stratum_labels import match_strata, read_respelled_labels

if TYPE_CHECKING:
    from hdselect.workflow.saved_model import SavedModel


def compute_prevalences(target: Outcome, strata: pd.Series | None) -> tuple[float | None, dict[str, float]]:
    """Return the weighted share of cases overall and in each of `strata`, if `target` has two classes."""
    if not isinstance(target, Binary):
        return None, {}
    if strata is None:
        return target.compute_prevalence(), {}
    codes, labels = pd.factorize(strata.astype(str))
    totals = np.bincount(codes, target.weights)
    shares = np.bincount(codes, target.weights * target.values) / np.where(totals > 0, totals, 1)
    # As in the stratum's baseline, a class that it lacks counts as half a row.
    absent_share = 0.5 / (np.bincount(codes) + 0.5)
    shares = np.select([shares <= 0, shares >= 1], [absent_share, 1 - absent_share], shares)
    return target.compute_prevalence(), dict(zip(labels, shares.tolist(), strict=True))


def check_prevalence_applies(model: SavedModel, prevalence: float) -> float:
    """Return the share of cases in the training of `model`; raise `InputError` if it cannot be shifted to another."""
    inputs.check_proportion("prevalence", prevalence)
    name = format_parameter_name("prevalence")
    if model.outcome_type is not Binary:
        raise InputError(f"{name} needs a model of two classes; this one is of {model.outcome_type.description}.")
    if model.is_relative:
        raise InputError(f"{name} needs absolute probabilities, which a model of matched sets does not give.")
    if model.prevalence is None:
        raise InputError(
            f"{name} needs the share of cases in training, which this model does not hold: it was saved by an earlier "
            "release, or from an estimator alone. Repeat the analysis with this release."
        )
    return model.prevalence


def shift_log_odds(model: SavedModel, log_odds: Array, table: RawTable, prevalence: float) -> Array:
    """Return the `log_odds` of `model` for the rows of `table`, in a population whose share of cases is `prevalence`.

    By Bayes' rule, the prior odds of training are exchanged for the new ones. A known stratum has its own prior odds.
    A cohort that is standardised by its own moments has lost its level, which that rule needs; its mean probability is
    set to `prevalence` instead.
    """
    training_prevalences = np.full(len(log_odds), check_prevalence_applies(model, prevalence))
    if model.baselines is not None:
        indices = match_strata(model.baselines, table, [])
        stratum_prevalences = np.array([model.stratum_prevalences[label] for label in model.baselines.labels])
        training_prevalences = np.where(indices < 0, training_prevalences, stratum_prevalences[indices])
    shifted: Array = log_odds + logit(prevalence) - logit(training_prevalences)
    harmonization = model.pipeline.harmonization
    if harmonization is not None and harmonization.estimates_moments:
        labels = read_respelled_labels(model.pipeline.strata_column, model.baselines, table)
        for label in set(labels).difference(harmonization.stratum_moments):
            rows = np.flatnonzero(labels == label)
            shifted[rows] += solve_intercept(shifted[rows], prevalence)
    return shifted
