"""The volcano plot in a real browser: tooltips, search marks, printing and a narrow viewport."""

import shutil
import subprocess
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.report import page as page_module

pytestmark = pytest.mark.slow

MARKUP_NAME = "</script><img src=x onerror=alert(1)>"
MICRO_RNAS = ["hsa-mir-221", "hsa-mir-22-3p", "hsa-miR-22*", "hsa-mir-2-2", "hsa-mir-22"]


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    names = [*MICRO_RNAS, MARKUP_NAME, *(f"gene{index}" for index in range(194))]
    y = np.arange(60) % 2
    X = rng.normal(size=(60, 200)) + np.outer(y, np.r_[6, 4, 3, 2.2, 1.5, -3, np.zeros(194)])
    dataset = hdselect.read(pd.DataFrame(X, columns=names).assign(y=y), outcome="y")
    return hdselect.analyse(dataset, "marginal", jobs=1, label=[f"gene{index}" for index in range(10)])


@pytest.fixture(scope="module")
def report_path(result, tmp_path_factory):
    return result.write(tmp_path_factory.mktemp("volcano") / "out") / "report.html"


def get_centres(locator):
    boxes = locator.evaluate_all("(elements) => elements.map((element) => element.getBoundingClientRect().toJSON())")
    return np.array([[box["x"] + box["width"] / 2, box["y"] + box["height"] / 2] for box in boxes])


def get_marker_centres(page, color):
    """Return the positions of matplotlib's own markers of `color`, from left to right."""
    page.locator("#points").scroll_into_view_if_needed()
    centres = get_centres(page.locator(f'#points [clip-path] use[style*="{color}"]'))
    return centres[np.argsort(centres[:, 0])]


@pytest.mark.parametrize("width", [1280, 390])
def test_volcano_hover_names_point_as_text(result, report_path, open_page, width):
    page = open_page(report_path)
    page.set_viewport_size({"width": width, "height": 800})
    page.mouse.move(*get_marker_centres(page, "#d55e00")[-1])
    lines = page.get_by_role("tooltip").inner_text().splitlines()
    assert lines[:2] == ["hsa-mir-221", f"Difference: {result.table.mean_difference['hsa-mir-221']:.2f}"]
    page.mouse.move(*get_marker_centres(page, "#0072b2")[0])
    assert page.get_by_role("tooltip").inner_text().splitlines()[0] == MARKUP_NAME
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.mouse.move(0, 0)
    assert page.locator("#tooltip").is_hidden()


def test_volcano_search_marks_matches_and_filters_table(report_path, open_page):
    page = open_page(report_path)
    page.get_by_label("Find in the plot").fill("MIR 221")
    expected = get_marker_centres(page, "#d55e00")[-1]
    np.testing.assert_allclose(get_centres(page.locator("#search-marks"))[0], expected, atol=0.5)
    assert page.locator("#variables td:nth-child(2)").all_text_contents() == ["hsa-mir-221"]
    page.get_by_label("Search names").fill("hsa")
    assert page.locator("#search-marks").get_attribute("d").count("M") == len(MICRO_RNAS)
    page.get_by_label("Search names").fill("")
    assert page.locator("#search-marks").get_attribute("d") == ""


def test_search_ignores_case_and_punctuation_and_ranks_whole_name_first(report_path, open_page):
    page = open_page(report_path)
    expected_by_query = {
        "mir-22": "hsa-mir-22",
        "miR_22": "hsa-mir-22",
        "MIR22": "hsa-mir-22",
        "mir-22*": "hsa-miR-22*",
        "mir223p": "hsa-mir-22-3p",
        "mir-2-2": "hsa-mir-2-2",
        "*": "hsa-miR-22*",
        "alert(": MARKUP_NAME,
    }
    for query, expected in expected_by_query.items():
        page.get_by_label("Search names").fill(query)
        assert page.locator("#variables td:nth-child(2)").first.text_content() == expected, query


def test_volcano_beyond_embedded_rows_names_point_with_its_rank(result, open_page, monkeypatch, tmp_path):
    monkeypatch.setattr(page_module, "_MAX_EMBEDDED_ROWS", 30)
    (tmp_path / "report.html").write_bytes(page_module.render_report(result.content)["report.html"])
    page = open_page(tmp_path / "report.html")
    rank = 1 + max(result.table.index.get_loc(f"gene{index}") for index in range(10))
    page.get_by_label("Search names").fill(result.table.index[rank - 1])
    assert page.locator("#variables td").first.text_content() == str(rank)
    page.get_by_label("Search names").fill("")
    for centre in get_marker_centres(page, "#c4c4c4")[::20]:
        page.mouse.move(*centre)
        np.testing.assert_allclose(get_centres(page.locator("#hover-mark"))[0], centre, atol=5)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler is not installed")
def test_volcano_printed_has_labels_without_controls(report_path, open_page, tmp_path):
    page = open_page(report_path)
    page.get_by_label("Find in the plot").fill("gene150")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = ["pdftotext", "-raw", tmp_path / "report.pdf", "-"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert text.split().count("gene7") >= 2  # The volcano plot and the plot of the values.
    assert "circled" not in text
    assert "Difference:" not in text
    page.emulate_media(media="print")
    assert page.locator("#search-marks").is_hidden()


def test_figures_in_narrow_viewport_are_legible_and_do_not_overprint(report_path, open_page):
    page = open_page(report_path)
    page.set_viewport_size({"width": 390, "height": 800})
    texts = page.locator("figure text").evaluate_all(
        """(texts) => texts.map((text) => ({
            ...text.getBoundingClientRect().toJSON(),
            size: parseFloat(getComputedStyle(text).fontSize)
                * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b),
            content: text.textContent,
        }))"""
    )
    assert min(text["size"] for text in texts) >= 9
    assert max(text["right"] for text in texts) <= 390
    overprinted = [
        (first["content"], second["content"])
        for first, second in combinations(texts, 2)
        if min(first["right"], second["right"]) - max(first["left"], second["left"]) > 1
        and min(first["bottom"], second["bottom"]) - max(first["top"], second["top"]) > 1
    ]
    assert not overprinted
