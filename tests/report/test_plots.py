"""Tests that the plots show the fitted values."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

from hdselect import SPLSCV, AllPossibleSPLS, HiLasso, plot
from hdselect.baselines import Lasso
from hdselect.plot import style
from hdselect.plot.spls import plot_cohort_rankings
from hdselect.report.figures import build_ranking_figure


def make_ranking_figure(model, *arguments):
    return build_ranking_figure(model, model.summary(), "outcome", *arguments)


def create_axes():
    return Figure(layout="constrained").subplots()


@pytest.fixture
def X(cohort):
    return cohort.drop(columns="y")


def test_variable_plots_show_fitted_values(X, cohort):
    model = HiLasso(random_state=0, covariates="KRAS").fit(X, cohort["y"])
    table = model.summary()
    ax = plot.ranking(model, ax=create_axes())
    bars = dict(zip([label.get_text() for label in ax.get_yticklabels()], ax.patches, strict=True))
    assert {name: bar.get_width() for name, bar in bars.items()} == table["importance"].to_dict()
    assert bars["TP53"].get_facecolor() == to_rgba(style.POSITIVE)
    assert bars["MYC"].get_facecolor() == to_rgba(style.NEGATIVE)

    points = plot.permutations(model, create_axes()).lines[-1].get_ydata()
    np.testing.assert_array_equal(points, table.query("selected")["importance"])
    means = plot.bootstrap_spread(model, X, ax=create_axes()).collections[-1].get_offsets()[:, 0]
    np.testing.assert_allclose(means, table["bootstrap_coefficient"] * X[table.index].std())
    ax = plot.correlations(model, X, ax=create_axes())
    np.testing.assert_allclose(ax.images[0].get_array(), X[[name.get_text() for name in ax.get_yticklabels()]].corr())


def test_heat_maps_show_fitted_grid(X, cohort):
    grid = AllPossibleSPLS(random_state=0).fit(X, cohort["y"])
    tuned = SPLSCV().fit(X, cohort["y"])
    np.testing.assert_array_equal(plot.selection_map(grid, ax=create_axes()).images[0].get_array(), grid.n_selected_)
    image_values = plot.selection_map(grid, "EGFR", ax=create_axes()).images[0].get_array()
    assert 100 * image_values.count() / image_values.size == pytest.approx(grid.percent_chosen_[2])
    ax = plot.mspe_map(tuned, ax=create_axes())
    [[column, row]] = ax.lines[0].get_xydata().astype(int)
    assert ax.images[0].get_array()[row, column] == pytest.approx(tuned.mspe_.min())
    with pytest.raises(ValueError, match="needs a HiLasso"):
        plot.permutations(tuned)


def test_variable_plots_empty_selection_render(X, cohort):
    model = HiLasso(random_state=0).fit(X[["EGFR"]].to_numpy(), np.resize([1.0, -1.0], 40))
    model.selected_[:] = False
    for draw in plot.ranking, plot.permutations, plot.bootstrap_spread:
        draw(model, ax=create_axes()).figure.draw_without_rendering()
    assert "Fewer than two" in plot.correlations(model, X[["EGFR"]], ax=create_axes()).texts[0].get_text()


def test_ranking_figure_with_effect_column_uses_its_sign(X, cohort):
    model = HiLasso(random_state=0).fit(X, cohort["y"])
    table = model.summary()
    figure = make_ranking_figure(model)
    assert "sign of the coefficient" in figure.caption
    effect_figure = build_ranking_figure(model, table.assign(effect=-table["coefficient"]), "odds of AD")
    ax = effect_figure.draw(create_axes())
    assert "own association" in effect_figure.caption
    assert ax.patches[table.index.get_loc("TP53")].get_facecolor() == to_rgba(style.NEGATIVE)
    assert ax.get_legend().get_texts()[0].get_text() == "Higher odds of AD"


def test_ranking_figure_caption_describes_only_drawn_elements(X, cohort):
    multi_output = SPLSCV().fit(X, np.column_stack([cohort["y"], X["EGFR"]]))
    assert "Colour" not in make_ranking_figure(multi_output).caption
    assert len(make_ranking_figure(Lasso().fit(X, 9 * X["TP53"])).draw(create_axes()).patches) == 1
    multi_output.selected_[:] = False
    assert "Filled" not in make_ranking_figure(multi_output).caption


@pytest.mark.parametrize("n_cohorts", [2, 3, 7])
def test_cohort_rankings_equal_values_do_not_overlap(n_cohorts):
    percent = pd.DataFrame(100.0, [f"g{index}" for index in range(20)], [f"c{index}" for index in range(n_cohorts)])
    ax = plot_cohort_rankings(percent, percent > 0, Figure(style.compute_figure_size(22), dpi=72).subplots())
    collections = [collection for collection in ax.collections if isinstance(collection, PathCollection)]
    ax.figure.draw_without_rendering()
    centers = ax.transData.transform(np.vstack([collection.get_offsets() for collection in collections]))
    assert len(centers) == percent.size
    assert pdist(centers).min() >= np.sqrt(max(collection.get_sizes().max() for collection in collections))
