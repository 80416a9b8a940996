"""The accuracy of a selection, and the agreement between several selections.

A selection is a boolean mask with one entry per variable, such as an estimator's `get_support()`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from hdselect.arrays import Array
from hdselect.core.inputs import check_choice, check_proportion
from hdselect.errors import InputError

__all__ = ["f1", "false_discovery_share", "kuncheva", "nogueira", "precision", "recall"]


class Agreement(NamedTuple):
    """The mean index over the pairs for which it is defined (NaN if none is), and the number of the others."""

    value: float
    undefined_pairs: int


class Stability(NamedTuple):
    """A stability estimate with its confidence interval and standard error; NaN where it is undefined."""

    value: float
    lower: float
    upper: float
    standard_error: float


def _check_masks(selections: Any) -> Array:
    """Validate two or more `selections`, and return them as a boolean array (n_selections, n_variables)."""
    masks = [np.asarray(selection) for selection in selections]
    if len(masks) < 2:
        raise InputError(f"At least 2 selections are needed; got {len(masks)}.")
    if any(mask.ndim != 1 or not mask.size or mask.shape != masks[0].shape for mask in masks):
        shapes = [mask.shape for mask in masks]
        raise InputError(f"Every selection needs one entry per variable; got the shapes {shapes}.")
    if not all(mask.dtype == bool or np.isin(mask, (0, 1)).all() for mask in masks):
        raise InputError("A selection must be a mask of True and False, not positions, names or coefficients.")
    return np.array(masks, dtype=bool)


def _count_overlap(truth: Any, selected: Any) -> tuple[int, int, int]:
    """Return the numbers of true positives, of true variables and of selected variables."""
    truth, selected = _check_masks([truth, selected])
    return int((truth & selected).sum()), int(truth.sum()), int(selected.sum())


def precision(truth: Any, selected: Any) -> float:
    """Return the proportion of the selected variables that are true; 1 if nothing is selected.

    Parameters
    ----------
    truth, selected : boolean arrays of shape (n_variables,)

    Returns
    -------
    float
    """
    n_true_positives, _, n_selected = _count_overlap(truth, selected)
    return n_true_positives / n_selected if n_selected else 1.0


def false_discovery_share(truth: Any, selected: Any) -> float:
    """Return the proportion of the selected variables that are false; 0 if nothing is selected.

    Parameters
    ----------
    truth, selected : boolean arrays of shape (n_variables,)

    Returns
    -------
    float
    """
    n_true_positives, _, n_selected = _count_overlap(truth, selected)
    return (n_selected - n_true_positives) / max(n_selected, 1)


def recall(truth: Any, selected: Any) -> float:
    """Return the proportion of the true variables that are selected; 1 if none is true.

    Parameters
    ----------
    truth, selected : boolean arrays of shape (n_variables,)

    Returns
    -------
    float
    """
    n_true_positives, n_true, _ = _count_overlap(truth, selected)
    return n_true_positives / n_true if n_true else 1.0


def f1(truth: Any, selected: Any) -> float:
    """Return 2 TP / (2 TP + FP + FN); 1 if nothing is true and nothing is selected.

    Parameters
    ----------
    truth, selected : boolean arrays of shape (n_variables,)

    Returns
    -------
    float
    """
    n_true_positives, n_true, n_selected = _count_overlap(truth, selected)
    return 2 * n_true_positives / (n_true + n_selected) if n_true + n_selected else 1.0


def kuncheva(selections: Any, form: str = "kappa") -> Agreement:
    """Return Kuncheva's (2007) index, averaged over all pairs of selections: 0 by chance, and 1 at most.

    Two selections of sizes k1 and k2 share r of the p variables, and E = k1 k2 / p by chance. The index is r - E over

    - "kappa": (k1 + k2) / 2 - E. It is Kuncheva's value at equal sizes, and 1 only for identical selections.
    - "wald": min(k1, k2) - E. It is 1 whenever one selection holds the other.
    - "lustgarten": min(k1, k2) - max(0, k1 + k2 - p), which the Stochastic LASSO paper uses.

    A pair with a zero denominator, such as two empty selections, is left out and counted.

    Parameters
    ----------
    selections : two or more boolean arrays of shape (n_variables,)
    form : {"kappa", "wald", "lustgarten"}

    Returns
    -------
    Agreement
        The mean `value`, and the number of `undefined_pairs`.
    """
    check_choice("form", form, ("kappa", "wald", "lustgarten"))
    masks = _check_masks(selections)
    n_variables = masks.shape[1]
    nonempty_columns = masks[:, masks.any(axis=0)].astype(np.float64)
    overlaps = nonempty_columns @ nonempty_columns.T
    first, second = np.triu_indices(len(masks), 1)
    k1 = overlaps[first, first]
    k2 = overlaps[second, second]
    expected_overlap = k1 * k2 / n_variables
    denominator = {
        "kappa": (k1 + k2) / 2 - expected_overlap,
        "wald": np.minimum(k1, k2) - expected_overlap,
        "lustgarten": np.minimum(k1, k2) - np.maximum(0, k1 + k2 - n_variables),
    }[form]
    is_defined = denominator > 0
    pair_scores = (overlaps[first, second] - expected_overlap)[is_defined] / denominator[is_defined]
    return Agreement(float(pair_scores.mean()) if is_defined.any() else np.nan, int((~is_defined).sum()))


def nogueira(selections: Any, confidence: float = 0.95) -> Stability:
    """Return the stability of Nogueira, Sechidis and Brown (2018) and its normal interval: 0 by chance, 1 at most.

    It is undefined when every selection is empty, or every one is full.

    Parameters
    ----------
    selections : two or more boolean arrays of shape (n_variables,)
    confidence : float
        The level of the interval.

    Returns
    -------
    Stability
        `value`, `lower`, `upper` and `standard_error`.
    """
    check_proportion("confidence", confidence)
    masks = _check_masks(selections)
    n_selections = len(masks)
    frequency = masks.mean(axis=0)
    selected_proportions = masks.mean(axis=1)
    mean_proportion = selected_proportions.mean()
    variance = mean_proportion * (1 - mean_proportion)
    if variance == 0:
        return Stability(np.nan, np.nan, np.nan, np.nan)
    stability = float(1 - n_selections / (n_selections - 1) * np.mean(frequency * (1 - frequency)) / variance)
    overlap = masks @ frequency / len(frequency)
    influence = (
        overlap
        - selected_proportions * mean_proportion
        + stability / 2 * (2 * selected_proportions * mean_proportion - selected_proportions - mean_proportion + 1)
    ) / variance
    standard_error = float(2 * influence.std() / np.sqrt(n_selections))
    margin = float(ndtri((1 + confidence) / 2)) * standard_error
    return Stability(stability, stability - margin, min(stability + margin, 1.0), standard_error)
