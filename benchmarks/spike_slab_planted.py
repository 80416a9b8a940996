"""Compare SpikeSlab with susieR on four effects simulated on real matrices: FDR, power, calibration and CPU time.

Arguments: the number of seeds (12), then any of continuous, binary and survival (all three).
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.adversarial_designs import PLASMODE_MATRICES, evaluate_discoveries, make_plasmode
from benchmarks.harness import print_header, print_row, read_study, run_peer
from benchmarks.spike_slab_quality import PROBABILITY_BINS, fit_spike_slab
from hdselect.core.inputs import build_outcome
from hdselect.plot import style
from hdselect.report.content import Figure
from hdselect.report.svg import render_svg

POLYGENIC_PROPORTIONS = 0, 0.35
CALIBRATION_PLOT_PATH = Path(__file__).parents[1] / "docs/images/spike-slab-calibration.svg"


def iter_cases(outcome_type, background, seeds):
    """Yield (X, y, true column indices). Classes split y at its median; survival times are exp(-y), 30% censored."""
    for name in PLASMODE_MATRICES:
        for seed in seeds:
            rng = np.random.default_rng(seed)
            X, y, true_indices = make_plasmode(rng, read_study(name)[0], background)
            if outcome_type == "survival":
                times = np.exp(-y)
                censoring_times = np.exp(0.7 + rng.normal(size=len(y)))
                y = np.rec.fromarrays([times < censoring_times, np.minimum(times, censoring_times)], names="event,time")
            yield X, y > np.median(y) if outcome_type == "binary" else y, true_indices


def run_susie(cases):
    """Return susieR's CPU time and 95% credible sets per case. It is given 0/1 classes or martingale residuals."""
    with tempfile.TemporaryDirectory() as directory:
        for index, (X, y, _) in enumerate(cases):
            response = build_outcome(y, len(X)).get_numeric_response(X[:, :0])
            np.r_[len(X), np.c_[response, X].ravel("F")].tofile(f"{directory}/{index:05}")
        lines = [line.split() for line in run_peer("susie", "susie.R", directory).splitlines()]
    return [(float(seconds), [list(map(int, item.split(","))) for item in sets]) for seconds, *sets in lines]


def format_scores(sets_by_case, cases):
    """Return two table cells: the false discovery proportion with the number of sets, and the mean power."""
    n_sets, n_false, power = np.sum(
        [evaluate_discoveries(sets, case[2]) for sets, case in zip(sets_by_case, cases, strict=True)], axis=0
    )
    return f"{n_false / max(n_sets, 1):.2f} of {n_sets:.0f}", f"{power / len(cases):.3f}"


def compute_calibration(models, cases):
    """Return the mean inclusion probability, proportion of true features and count in each probability bin."""
    probabilities = np.concatenate([model.inclusion_probabilities_ for model in models])
    is_true = np.concatenate([np.isin(np.arange(X.shape[1]), true_indices) for X, _, true_indices in cases])
    by_bin = pd.DataFrame({"probability": probabilities, "true": is_true}).groupby(
        pd.cut(probabilities, PROBABILITY_BINS, include_lowest=True), observed=True
    )
    return by_bin.mean().assign(count=by_bin.size())


def draw_calibration(ax, curves):
    """Plot `curves`, which maps a label to a result of `compute_calibration`."""
    style.prepare_axes(ax).fill_between([0, 1], [-0.1, 0.9], [0.1, 1.1], color="#eeeeee", label="Within 0.1")
    ax.plot([0, 1], [0, 1], color=style.GRAY, linewidth=0.8)
    line_styles = ("o-", style.FOREGROUND), ("s:", style.POSITIVE)
    for (label, bins), (line, colour) in zip(curves.items(), line_styles, strict=True):
        ax.plot(bins["probability"], bins["true"], line, color=colour, label=label, clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Mean inclusion probability", ylabel="Share of true variables")
    style.add_legend_above(ax, n_columns=2)


def main(n_seeds=12, *outcome_types):
    fit_spike_slab(*next(iter_cases("continuous", 0, [0]))[:2])  # Compile the kernels.
    hdselect_titles = ("Discoveries: false", "Power", "Selected: false", "CPU s")
    peer_titles = ("susieR: false", "Power", "CPU s")
    print_header("Outcome", "Background", *hdselect_titles, *peer_titles)
    curves = {}
    for outcome_type in outcome_types or ("continuous", "binary", "survival"):
        for background in POLYGENIC_PROPORTIONS:
            cases = list(iter_cases(outcome_type, background, range(int(n_seeds))))
            start = time.process_time()
            models = [fit_spike_slab(X, y, logistic=outcome_type == "binary") for X, y, _ in cases]
            seconds = time.process_time() - start
            peer_seconds, peer_sets = zip(*run_susie(cases), strict=True)
            discovery_cells = format_scores([[item.columns for item in model.discoveries_] for model in models], cases)
            selected_fdr = format_scores([np.flatnonzero(model.selected_)[:, None] for model in models], cases)[0]
            peer_cells = *format_scores(peer_sets, cases), np.mean(peer_seconds)
            print_row(outcome_type, background, *discovery_cells, selected_fdr, seconds / len(cases), *peer_cells)
            if outcome_type == "continuous":
                curves[f"Background of {background:.0%}" if background else "No background"] = compute_calibration(
                    models, cases
                )
    for label, bins in curves.items():
        print(f"\n{label}\n{bins.round(2)}")
    if curves and not outcome_types:
        CALIBRATION_PLOT_PATH.write_text(
            render_svg(Figure("calibration", "", lambda ax: draw_calibration(ax, curves), (5, 5.2))).svg
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
