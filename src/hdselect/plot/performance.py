"""Plots of predictive performance on held-out samples: ROC, calibration and Kaplan-Meier curves."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from collections.abc import Callable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from hdselect.arrays import Array
from hdselect.core import hazards
from hdselect.core.incidence import estimate_aalen_johansen
from hdselect.core.outcomes import Survival
from hdselect.plot import style
from hdselect.plot.labels import shorten_label
from hdselect.stats.scores import compute_roc_within_blocks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

ClassPredictions = Mapping[str, tuple[Array, Array]]
"""Maps a class label to the mask of its samples and its predicted probabilities, each of shape (n_samples,)."""
ProportionEstimate = tuple[float, float]
"""An observed proportion, and the effective number of samples behind it."""

# Larger series are rasterised. Heuristic: editable vector points against the size of the SVG file.
_MAX_VECTOR_POINTS = 1000
# The target size and maximum number of calibration bins. Heuristic: resolution against the noise within a bin.
_SAMPLES_PER_BIN = 20
_MAX_BINS = 10
# The normal quantile of a two-sided 95% interval.
_Z_95 = 1.96
_LINE_STYLES: list[dict[str, Any]] = [
    {"color": color, "ls": linestyle}
    for linestyle in ("-", "--", ":")
    for color in (style.NEGATIVE, style.POSITIVE, style.ACCENT, style.FOREGROUND)
]


def plot_observed_against_predicted(
    observed: Array, predicted: Array, outcome_name: str, ax: Axes | None = None
) -> Axes:
    """Draw a point per sample, and the identity line. `outcome_name` labels the axes."""
    ax = style.prepare_axes(ax)
    is_rasterized = len(observed) > _MAX_VECTOR_POINTS
    ax.plot(
        predicted,
        observed,
        "o",
        ms=2 if is_rasterized else 4,
        mew=0,
        alpha=0.6,
        color=style.NEGATIVE,
        rasterized=is_rasterized,
    )
    limits = [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
    ax.plot(limits, limits, color=style.GRAY, lw=0.8)
    ax.set_xlabel(f"Predicted {shorten_label(outcome_name)}", parse_math=False)
    ax.set_ylabel(f"Observed {shorten_label(outcome_name)}", parse_math=False)
    return ax


def _prepare_unit_square(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Return square axes with the diagonal from (0, 0) to (1, 1)."""
    ax = style.prepare_axes(ax)
    ax.plot([0, 1], [0, 1], color=style.GRAY, lw=0.8)
    ax.set(xlabel=xlabel, ylabel=ylabel, aspect="equal")
    return ax


def plot_roc(
    class_predictions: ClassPredictions,
    weights: Array | None = None,
    ax: Axes | None = None,
    blocks: Array | None = None,
) -> Axes:
    """Draw the one-versus-rest ROC curve of each class that has both members and non-members, within any `blocks`."""
    from sklearn.metrics import roc_curve

    ax = _prepare_unit_square(ax, "1 \N{MINUS SIGN} specificity", "Sensitivity")
    for (label, (is_member, probabilities)), line_style in zip(class_predictions.items(), cycle(_LINE_STYLES)):
        if blocks is not None:
            curve = compute_roc_within_blocks(is_member, probabilities, weights, blocks)
            ax.step(*curve, where="post", **line_style, label=label)
        elif 0 < is_member.sum() < len(is_member):
            ax.plot(*roc_curve(is_member, probabilities, sample_weight=weights)[:2], **line_style, label=label)
    if len(class_predictions) > 1:
        style.add_legend_above(ax)
    return ax


def _draw_calibration_curve(
    ax: Axes,
    probabilities: Array,
    weights: Array,
    estimate_proportion: Callable[[Array], ProportionEstimate],
    **line_style: Any,
) -> None:
    """Draw observed against predicted proportions, with Wilson intervals, in quantile bins of `probabilities`.

    `estimate_proportion` takes the sample indices of a bin.
    """
    n_bins = int(np.clip(len(probabilities) // _SAMPLES_PER_BIN, 2, _MAX_BINS))
    bin_indices = np.searchsorted(np.quantile(probabilities, np.arange(1, n_bins) / n_bins), probabilities)
    bins = [np.flatnonzero((bin_indices == bin_index) & (weights > 0)) for bin_index in np.unique(bin_indices)]
    bins = [sample_indices for sample_indices in bins if len(sample_indices)]
    predicted = [np.average(probabilities[sample_indices], weights=weights[sample_indices]) for sample_indices in bins]
    proportions, effective_sizes = np.array([estimate_proportion(sample_indices) for sample_indices in bins]).T
    centers = (effective_sizes * proportions + _Z_95**2 / 2) / (effective_sizes + _Z_95**2)  # Wilson's interval.
    margins = (
        _Z_95 * np.sqrt(effective_sizes * proportions * (1 - proportions) + _Z_95**2 / 4) / (effective_sizes + _Z_95**2)
    )
    ax.vlines(predicted, centers - margins, centers + margins, line_style["color"], lw=0.8)
    ax.plot(predicted, proportions, marker="o", ms=4, lw=0.8, **line_style)


def _compute_effective_size(weights: Array) -> float:
    """Return Kish's effective sample size of `weights`."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def plot_class_calibration(class_predictions: ClassPredictions, weights: Array, ax: Axes | None = None) -> Axes:
    """Draw each class's observed proportion against its predicted probability, in bins of samples."""
    ax = _prepare_unit_square(ax, "Predicted probability", "Observed share")
    for (label, (is_member, probabilities)), line_style in zip(class_predictions.items(), cycle(_LINE_STYLES)):

        def estimate_proportion(sample_indices: Array, is_member: Array = is_member) -> ProportionEstimate:
            bin_weights = weights[sample_indices]
            proportion = np.average(is_member[sample_indices], weights=bin_weights)
            return float(proportion), _compute_effective_size(bin_weights)

        _draw_calibration_curve(ax, probabilities, weights, estimate_proportion, **line_style, label=label)
    if len(class_predictions) > 1:
        style.add_legend_above(ax)
    return ax


def _estimate_curve(outcome: Survival) -> tuple[Array, Array]:
    """Return the distinct times, and the survival or, with competing events, the incidence at 0 and after each."""
    if outcome.is_competing is None:
        times, survival = hazards.estimate_kaplan_meier(outcome)
        return times, np.r_[1, survival]
    times, incidence = estimate_aalen_johansen(outcome)
    return times, np.r_[0, incidence]


def plot_survival_calibration(outcome: Survival, time: float, probabilities: Array, ax: Axes | None = None) -> Axes:
    """Draw the Kaplan-Meier estimate at `time` against the predicted survival `probabilities`, in bins of samples.

    With competing events, draw the Aalen-Johansen estimate against the predicted incidence, 1 less `probabilities`.
    """
    labels = "Predicted chance of no event", "Observed (Kaplan-Meier)"
    if outcome.is_competing is not None:
        labels = "Predicted cumulative incidence", "Observed (Aalen-Johansen)"
        probabilities = 1 - probabilities

    def estimate_proportion(sample_indices: Array) -> ProportionEstimate:
        bin_outcome = outcome.take(sample_indices)
        step_times, shares = _estimate_curve(bin_outcome)
        is_known = (bin_outcome.times >= time) | ~bin_outcome.is_censored
        share = shares[np.searchsorted(step_times, time, side="right")]
        return float(share), _compute_effective_size(bin_outcome.weights[is_known])

    ax = _prepare_unit_square(ax, *labels)
    _draw_calibration_curve(ax, probabilities, outcome.weights, estimate_proportion, **_LINE_STYLES[0])
    return ax


def plot_decision_curve(curve: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw the net benefit in `ClinicalMeasures.decision_curve`, beside that of treating all samples or none."""
    ax = style.prepare_axes(ax)
    thresholds = curve.index.to_numpy()
    treat_all = curve["net_benefit_treat_all"]
    limits = curve["net_benefit_lower"], curve["net_benefit_upper"]
    ax.fill_between(thresholds, *limits, color=style.NEGATIVE, alpha=0.2, lw=0)
    ax.plot(thresholds, curve["net_benefit"], color=style.NEGATIVE, label="Model")
    ax.plot(thresholds, treat_all, color=style.POSITIVE, ls="--", label="Treat all")
    ax.axhline(0, color=style.GRAY, lw=0.8, label="Treat none")
    # Beyond the largest prediction the model treats nobody, and far below 0 a curve says nothing more.
    last_threshold = thresholds[(curve["net_benefit"] != 0) | (treat_all > 0)].max(initial=thresholds[0])
    height = 1.1 * max(limits[1].max(), treat_all.max(), thresholds[0])
    ax.set(xlim=(0, min(1.1 * last_threshold, 1)), ylim=(-height / 3, height))
    ax.set(xlabel="Threshold probability", ylabel="Net benefit")
    style.add_legend_above(ax)
    return ax


def plot_event_curves(outcome: Survival, groups: Mapping[str, Array], time_name: str, ax: Axes | None = None) -> Axes:
    """Draw a Kaplan-Meier or Aalen-Johansen curve for each of the two masks in `groups`, with a risk table."""
    ax = style.prepare_axes(ax)
    times = outcome.times
    is_event = outcome.values > 0
    ylabel = "Share without the event" if outcome.is_competing is None else "Cumulative incidence"
    ax.set(xlim=(0, times.max() * 1.02 or 1), ylim=(0, 1.02), ylabel=ylabel)
    ax.set_xlabel(shorten_label(time_name), parse_math=False)
    tick_times = [tick for tick in ax.get_xticks() if tick <= ax.get_xlim()[1]]

    def write_table_cell(
        text: str, x: float, table_row: int, color: str, x_offset: int = 0, align: str = "center"
    ) -> None:
        """Write `text` at time `x` in row `table_row` of the risk table, shifted by `x_offset` points."""
        transform = ax.get_xaxis_transform()
        offset = (x_offset, -44 - 12 * table_row)
        ax.annotate(text, (x, 0), offset, xycoords=transform, textcoords="offset points", ha=align, color=color)

    write_table_cell("At risk", 0, 0, style.FOREGROUND, -18, "right")
    line_styles = [(style.NEGATIVE, "-"), (style.POSITIVE, "--")]
    styled_groups = zip(groups.items(), line_styles, strict=True)
    for table_row, ((name, mask), (color, linestyle)) in enumerate(styled_groups, start=1):
        if not outcome.weights[mask].any():
            continue
        group_outcome = outcome.take(np.flatnonzero(mask))
        step_times, shares = _estimate_curve(group_outcome)
        label = f"{name} ({mask.sum():,} samples, {is_event[mask].sum():,} events)"
        ax.step([0, *step_times], shares, where="post", color=color, ls=linestyle, label=label)
        is_censored = np.isin(step_times, times[mask & outcome.is_censored])
        is_rasterized = is_censored.sum() > _MAX_VECTOR_POINTS
        ax.plot(
            step_times[is_censored], shares[1:][is_censored], "|", ms=5, mew=0.6, color=color, rasterized=is_rasterized
        )
        write_table_cell(name, 0, table_row, color, -18, "right")
        risk_sets = group_outcome.build_risk_sets()
        for tick_time in tick_times:
            write_table_cell(f"{risk_sets.count_at_risk(tick_time):,}", tick_time, table_row, color)
    style.add_legend_above(ax, n_columns=1)
    return ax
