"""The page in a real browser: offline, printed and in a narrow viewport."""

import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from hdselect.plot.variables import plot_ranked_bars
from hdselect.report.content import Answer, Column, Figure, ReportContent, Section
from hdselect.report.page import render_report

pytestmark = pytest.mark.slow

SPECIAL_NAMES = ["</script><script>alert(1)</script>", "<img src=//x onerror=alert(1)>", r"$\bad{$ & <!--", "x" * 300]


def make_content(names, n_selected=3, n_columns=1, **fields):
    table = pd.DataFrame({"selected": np.arange(len(names)) < n_selected}, names)
    for index in range(n_columns):
        table[f"c{index}"] = -(1.11 + index / 10) * 1e-5
    columns = {name: Column(f"q-value{name}", "") for name in table.columns[1:]}
    return ReportContent(title="Title", variables=table, columns=columns, **{"findings": ["Found."]} | fields)


def write_report(content):
    Path("report.html").write_bytes(render_report(content)["report.html"])
    return "report.html"


def get_column_cells(page, index):
    return page.locator(f"#variables td:nth-child({index})").all_text_contents()


def test_page_markup_in_names_is_escaped_in_tables_and_figures(cohort, hdselect, open_page):
    names = [*SPECIAL_NAMES, "ID1", "KRAS"]
    cohort.set_axis([*names, "<b>y"], axis=1).to_csv("data.csv")
    hdselect("hilasso data.csv --outcome <b>y --out out --cv 3")
    page = open_page("out/report.html")
    assert sorted(get_column_cells(page, 2)) == sorted(names)
    assert page.locator("img, b").count() == 0
    assert page.locator("figure svg").count() == len(list(Path("out/figures").iterdir())) >= 5
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert SPECIAL_NAMES[2] in ElementTree.parse("out/figures/ranking.svg").getroot().itertext()
    assert page.locator("h2").all_text_contents()[:2] == ["How far to trust it", "Variables, best first"]


def test_page_twenty_thousand_rows_can_be_sorted_and_searched(open_page):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "selected": np.arange(20_000) < 3,
            "coefficient": rng.normal(size=20_000) * 10.0 ** rng.integers(-6, 7, 20_000),
        },
        index=[f"Gene{index}" for index in range(20_000)],
    )
    table["q"] = np.where(table["selected"], 0.05, np.where(table.index == "Gene3", np.nan, 0.5))
    columns = {"q": Column("q", "", min_value=0.05)}
    page = open_page(write_report(ReportContent(title="Title", findings=["Found."], variables=table, columns=columns)))
    assert get_column_cells(page, 5)[:5] == ["≤0.05"] * 3 + ["", "0.500"]

    for get_extremes in table["coefficient"].nsmallest, table["coefficient"].nlargest:
        page.get_by_role("button", name="Coefficient").click()
        np.testing.assert_allclose(np.array(get_column_cells(page, 4), dtype=float), get_extremes(25), rtol=0.006)
    page.get_by_role("button", name="Variable").click()
    page.get_by_role("button", name="Next").click()
    assert get_column_cells(page, 2)[:2] == ["Gene25", "Gene26"]
    page.get_by_label("Search names").fill("gene19999, E12345")
    assert get_column_cells(page, 2) == ["Gene19999", "Gene12345"]
    page.get_by_label("Search names").fill("")
    page.get_by_label("Selected only").check()
    assert get_column_cells(page, 2) == ["Gene0", "Gene1", "Gene2"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is not installed")
@pytest.mark.parametrize("n_columns", [6, 14])
def test_page_printed_contains_every_column_and_selected_variable(open_page, n_columns):
    names = [f"Volume of grey matter in the gyrus marker{index}x" for index in range(300)]
    wide_table = pd.DataFrame([[f"{index}.5e-07" for index in range(20)]], ["x" * 200]).add_prefix("Cohort")
    content = make_content(names, 130, n_columns, sections=[Section("Wide", [wide_table])])
    page = open_page(write_report(content))
    page.get_by_label("Search names").fill("marker299")  # The search filter must not affect printing.
    page.pdf(path="report.pdf", format="A4")
    text = subprocess.run(["pdftotext", "-raw", "report.pdf", "-"], capture_output=True, text=True, check=True).stdout
    pdf_pages = [re.sub(r"\s", "", pdf_page) for pdf_page in text.split("\f")]
    assert re.findall(r"marker(\d+)x", "".join(pdf_pages)) == [str(index) for index in range(130)]
    for name, column in content.columns.items():
        assert text.count(f"{content.variables[name].iloc[0]:.2e}") == 130
        assert all(column.label in pdf_page for pdf_page in pdf_pages if "marker" in pdf_page)
    assert all(cell in text for cell in wide_table.iloc[0])
    assert get_column_cells(page, 2) == names[-1:]


def test_page_narrow_viewport_keeps_names_visible_and_scrolls_only_tables(open_page):
    names = [f"k__Bacteria;p__Firmicutes;c__Clostridia;g__Genus{index}" for index in range(40)]
    content = make_content(names, n_columns=10, answers=[Answer("Which?", f"{names[0] * 2}.")])
    draw = partial(plot_ranked_bars, content.variables, "c0", np.ones(40), "y", None)
    sections = [Section("Wide", [content.variables.head(2)])]
    content = replace(content, lead_figure=Figure("a" * 60, "Bars.", draw), sections=sections)
    page = open_page(write_report(content))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.evaluate("document.querySelectorAll('.scroll').forEach(box => box.scrollLeft = 1e4)")
    for name, last_selector in (("#variables td:nth-child(2)", "#variables td:last-child"), ("td", "td:last-child")):
        left, right = (page.locator(cell).first.bounding_box() for cell in (name, last_selector))
        assert 0 <= left["x"] < left["x"] + left["width"] <= right["x"] < right["x"] + right["width"] <= 390


def test_page_back_navigation_restores_filters_and_table(open_page):
    page = open_page(write_report(make_content([f"g{index}" for index in range(300)], 150)))
    page.get_by_label("Search names").fill("g1")
    page.get_by_label("Selected only").check()
    page.get_by_role("button", name="Rank").click()
    page.get_by_role("button", name="Next").click()
    expected = get_column_cells(page, 2)
    assert expected[0] == "g124"
    page.goto("about:blank")
    page.go_back()
    assert page.get_by_label("Search names").input_value() == "g1"
    assert page.get_by_label("Selected only").is_checked()
    assert get_column_cells(page, 2) == expected


def test_page_search_ranks_exact_matches_first_and_splits_on_commas(open_page):
    names = [*(f"IL1R{index}" for index in range(30)), "1,2-dichloroethane", "2,4-D", "Cortex, left", "IL1", "7_at"]
    page = open_page(write_report(make_content(names, labels={"7_at": "IL1"})))

    def search_names(text):
        page.get_by_label("Search names").fill(text)
        return get_column_cells(page, 2)

    assert search_names("il1")[:3] == ["IL1", "IL1 (7_at)", "IL1R0"]
    assert search_names("1,2-dichloroethane") == search_names("1,2") == ["1,2-dichloroethane"]
    assert search_names(" 2,4-d, cortex, left,7_at,") == ["2,4-D", "Cortex, left", "IL1 (7_at)"]
    assert search_names("nothing") == []


def test_page_answers_and_lead_figure_fit_first_viewport(open_page):
    answers = [Answer(f"Question {index}?", f"Answer {index}, " + "of some length " * 8) for index in range(5)]
    content = make_content(["p1", "p2"], answers=answers, labels={"p1": "TP53"})
    draw = partial(plot_ranked_bars, content.variables, "c0", np.ones(2), "y", None)
    sections = [Section(title, [content.variables]) for title in ("First", "Second")]
    content = replace(
        content, findings=["And one more thing."], lead_figure=Figure("lead", "Bars.", draw), sections=sections
    )
    page = open_page(write_report(content))
    for selector in ".answers", "figure":
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] < page.viewport_size["height"]
    assert page.locator("#found p").all_text_contents() == ["And one more thing."]
    assert page.locator("h2").all_text_contents() == ["First", "Second", "Variables, best first"]
    assert page.get_by_text("TP53 (p1)").count() == 4  # The figure and the three tables.


@pytest.mark.parametrize(
    "name_template",
    [
        "Volume of grey matter in Gyrus number {} of the Frontal Lobe (left hemisphere)",
        "左側海馬体積、正規化済み、年齢と性別で補正、第{}回目の測定値、正規化済み、年齢と性別で補正",
        "W" * 60 + "{}" + "M" * 60,
    ],
)
def test_page_long_names_are_not_clipped_in_figures(name_template, hdselect, open_page):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(90, 6)), columns=[name_template.format(index) for index in range(6)])
    data[name_template.format(6)] = data.iloc[:, :4].sum(axis=1) + rng.normal(size=90) / 4
    data.assign(site=[name_template.format(7 + index % 3) for index in range(90)]).to_csv("data.csv", index=False)
    hdselect(["spls", "data.csv", "--outcome", name_template.format(6), "--by", "site", "--out", "out"])
    page = open_page("out/report.html")
    figures = page.evaluate(
        """[...document.querySelectorAll("figure svg")].map((svg) => {
            const frame = svg.getBoundingClientRect(), texts = (query) => [...svg.querySelectorAll(query)];
            const clipped = texts("text").filter((text) => {
                const box = text.getBoundingClientRect();
                return box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 2;
            });
            return {
                clipped: clipped.map((text) => text.textContent),
                rows: texts("#axes_1 > #matplotlib\\\\.axis_2 [id^=ytick] text").map((text) => text.textContent),
                legend: texts("[id^=legend] text").map((text) => text.textContent),
                widthFraction: svg.querySelector("#axes_1 > g").getBoundingClientRect().width / frame.width,
            };
        })"""
    )
    assert sum(len(figure["rows"]) == 6 for figure in figures) >= 2
    for figure in figures:
        assert not figure["clipped"]
        assert figure["widthFraction"] > 0.25
        for labels in figure["rows"], figure["legend"]:
            assert len(set(labels)) == len(labels)


def test_study_page_lists_settings_and_defaults(hdselect, open_page):
    hdselect("study spls-figure --repetitions 2 --seed 7 --out out")
    page = open_page("out/report.html")
    settings = dict(zip(*(page.locator(f"#settings {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True))
    assert settings == {"study": "spls-figure", "by": "eta", "repetitions": "2", "seed": "7"}
