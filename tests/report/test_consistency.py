"""A report agrees with itself and with the data."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hdselect
from hdselect.report.formatting import format_gain, format_interval, format_proportion, format_score


def get_blocks(result, title):
    return next(section.blocks for section in result.content.sections if section.title == title)


def get_member_table(result):
    return get_blocks(result, "Which few should I measure?")[1]


def make_table(n_samples, n_features, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_samples, n_features))).add_prefix("x"), rng


def analyse_table(table, estimator=None, **options):
    defaults = {} if estimator else {"rankings": False}
    return hdselect.analyse(hdselect.read(table, outcome="y", **options), estimator, n_jobs=1, **defaults)


@pytest.fixture(scope="module")
def spectra():
    """Return spectra with one informative peak, beside ranges that vary widely and at random."""
    rng = np.random.default_rng(0)
    wavelengths = np.arange(1000, 1800, 2)
    y = rng.normal(size=50)
    is_noisy = np.abs(wavelengths - 1400) > 120
    values = np.outer(y + 5, np.exp(-(((wavelengths - 1400) / 30) ** 2))) + wavelengths / 100
    values += rng.normal(size=values.shape) * np.where(is_noisy, 3, 0.3)
    return pd.DataFrame(values, columns=[f"{wavelength} nm" for wavelength in wavelengths]).assign(y=y)


@pytest.fixture(scope="module")
def spectra_result(spectra):
    return analyse_table(spectra, prepare="spectra")


def test_member_table_automatic_size_matches_folds_selected():
    table, rng = make_table(70, 40)
    result = analyse_table(table.assign(y=table.iloc[:, :12] @ np.linspace(1, 0.2, 12) + rng.normal(size=70)))
    prediction = result.record["result"]["prediction"]
    expected = result.table.loc[result.selected, "folds_selected"].map(lambda count: f"{count} of 10")
    assert len(set(prediction["n_selected"])) > 1
    assert get_member_table(result)["Chosen in folds"].to_dict() == expected.to_dict()


def test_subtitle_filtered_spectra_counts_file_and_analysed_variables(spectra_result):
    n_kept = len(spectra_result.table)
    assert n_kept < 400
    assert "50 samples and 400 variables" in spectra_result.content.subtitle
    assert f"the preparation kept {n_kept};" in spectra_result.content.subtitle


def test_panel_section_prepared_spectra_counts_required_inputs(spectra_result):
    assert "reads 400 variables" in get_blocks(spectra_result, "Which few should I measure?")[-1]


def test_variance_sentence_strata_names_comparison_scope():
    table, rng = make_table(60, 10)
    table = table.assign(y=table["x0"] + rng.normal(size=60) + np.repeat([0, 9], 30), site=np.repeat(["A", "B"], 30))
    result = analyse_table(table, hdselect.SpikeSlab(), strata="site")
    assert any(text.startswith("Of the variance in y within sites,") for text in result.content.findings)


def test_subtitle_unprepared_table_mentions_no_filter():
    table, rng = make_table(30, 8)
    result = analyse_table(table.assign(y=rng.normal(size=30)), hdselect.Marginal())
    assert "30 samples and 8 variables" in result.content.subtitle
    assert "preparation" not in result.content.subtitle


def test_panel_answer_adjacent_bands_lists_stated_ranges_and_variables(spectra):
    result = analyse_table(spectra, hdselect.Panel(4), prepare="spectra", steps="none")
    answer = result.content.answers[3].text
    n_bands, n_variables, n_ranges = map(int, re.match(r"\D+(\d+) bands, with (\d+) \D+(\d+) range", answer).groups())
    limits = re.findall(r"(\d+) to (\d+) nm", answer.replace(",", ""))
    listed = {f"{position} nm" for start, end in limits for position in range(int(start), int(end) + 1, 2)}
    assert n_bands == len(get_member_table(result))
    assert n_ranges == len(limits) < n_bands
    assert n_variables == len(listed)
    assert listed == set(result.selected)


def test_region_figure_derivative_plots_mean_of_measured_spectra(spectra):
    result = analyse_table(spectra, hdselect.Marginal(), prepare="spectra", steps="d1:7", wavelengths="1300-1500")
    ax = Figure().subplots()
    result.content.lead_figure.draw(ax)
    [line] = [line for line in ax.lines if line.get_label() == "Mean spectrum"]
    assert np.corrcoef(line.get_ydata(), spectra.drop(columns="y").mean())[0, 1] == pytest.approx(1)


def test_report_without_panel_has_no_size_figure_and_gives_intervals():
    table, rng = make_table(40, 20)
    content = analyse_table(table.assign(y=rng.choice(["a", "b"], 40))).content
    assert content.answers[3].text.startswith("No panel is offered")
    assert content.lead_figure is None
    assert "member of the panel" not in " ".join(content.caveats)
    assert re.search(r"All variables together gave [\d.]+ \([\d.]+ to [\d.]+\)", content.answers[4].text)


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((0.71, 0.62, 0.8), "0.71 (0.62 to 0.80)"),
        ((0.99997, 0.99994, 0.99998), "0.99997 (0.99994 to 0.99998)"),
        ((0.996, 0.88, 1.0), "0.996 (0.880 to 1.000)"),
        ((0.99992, 0.848, 1.151), "1.00 (0.85 to 1.15)"),
        ((1.0, 0.88, 1.0), "1.00 (0.88 to 1.00)"),
        ((0.5, np.nan, np.nan), "0.50 (nan to nan)"),
    ],
)
def test_format_interval_narrow_or_near_one_adds_decimals(interval, expected):
    assert format_interval(interval) == expected


def test_format_score_near_one_is_not_rounded_to_one():
    assert format_score(0.99972) == "0.9997"


def test_format_gain_small_difference_keeps_digits():
    assert format_gain((-0.00025, -0.00061, 0.00011)) == "-0.0003 (-0.0006 to 0.0001)"


def test_format_gain_tied_models_gives_no_interval():
    assert format_gain((0.0, 0.0, 0.0)) == "0.00 (no interval)"


def test_format_proportion_extreme_estimate_is_never_certain():
    assert list(map(format_proportion, [0.001, 0.5, 0.9999])) == ["<1%", "50%", ">99%"]


def test_discoveries_jointly_included_cluster_explains_every_passed_over_variable():
    table, rng = make_table(150, 30)
    table.iloc[:, :8] += 2 * rng.normal(size=(150, 1))
    result = analyse_table(
        table.assign(y=table.iloc[:, :8].sum(axis=1) + 3 * rng.normal(size=150)), hdselect.SpikeSlab()
    )
    passed_over = result.table.query("inclusion_probability >= 0.9 and discovery.isna()").index
    text = " ".join(
        block for block in get_blocks(result, "Which are needed beside the others?") if isinstance(block, str)
    )
    assert len(passed_over)
    assert all(f"{name} (" in text for name in passed_over)


def test_discoveries_independent_variables_discount_none():
    table, rng = make_table(100, 20)
    result = analyse_table(table.assign(y=table["x0"] - table["x1"] + rng.normal(size=100)), hdselect.SpikeSlab())
    model = result.estimator
    assert result.analysis.method.discoveries.discounted.empty
    assert model.own_probabilities_ == pytest.approx(model.inclusion_probabilities_, abs=0.01)


def make_halves():
    table, rng = make_table(300, 10)
    return table.assign(total=table["x0"] + table["x1"]), rng


def list_discoveries(table, y):
    model = hdselect.SpikeSlab(random_state=0, n_jobs=1).fit(table, y)
    return {frozenset(table.columns[discovery.columns]) for discovery in model.discoveries_}


def test_discoveries_total_and_half_form_one_set():
    table, rng = make_halves()
    y = table["total"] + table["x0"] + table["x5"] + rng.normal(size=300)
    assert list_discoveries(table, y) == {frozenset({"x0", "x1", "total"}), frozenset({"x5"})}


def test_discoveries_one_half_with_effect_stays_single():
    table, rng = make_halves()
    y = table["x0"] + table["x5"] + rng.normal(size=300)
    assert list_discoveries(table, y) == {frozenset({"x0"}), frozenset({"x5"})}


def test_size_figure_for_classes_quotes_brier_skill_that_chose_size(rng):
    table = pd.DataFrame(rng.normal(size=(120, 10))).add_prefix("g")
    table["y"] = 1 * (2 * (table.g0 + table.g1) > rng.logistic(size=120))
    result = hdselect.analyse(hdselect.read(table, outcome="y"), rankings=False, jobs=1)
    files = result.render_files()
    skills = pd.read_csv(io.BytesIO(files["panel_sizes.csv"]), index_col="size")["skill"]
    assert skills["1"] < skills["2"]
    assert f"it was {skills['1']:.2f} with one variable, {skills['2']:.2f} with 2" in files["report.html"].decode()
