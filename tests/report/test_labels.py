"""Tests that shortened labels fit, remain distinct, and keep the distinguishing words."""

import re
from itertools import product

import numpy as np
import pytest

from hdselect.plot.labels import MAX_LABEL_WIDTH, VariableNames, estimate_text_width, set_variable_names, shorten_labels


def test_shorten_labels_long_names_drop_shared_words_first():
    regions = [
        f"{level} {lobe} Gyrus ({side})"
        for level in ("Superior", "Middle")
        for lobe in ("Frontal", "Temporal")
        for side in ("left", "right")
    ]
    for region, label in zip(
        regions, shorten_labels(f"Volume of grey matter in {region}" for region in regions), strict=True
    ):
        assert all(word in label for word in region.replace("Gyrus", "").split())


def test_shorten_labels_random_names_are_distinct_and_fit():
    rng = np.random.default_rng(0)
    pieces = ["a" * 30, "W" * 25, "左側海馬体積" * 3, " ", "  ", "_", "b", "c", "…", "\n", " [1]", "word "]
    for _ in range(200):
        names = list({"".join(rng.choice(pieces, rng.integers(1, 8))) for _ in range(20)})
        labels = shorten_labels(names)
        assert len(set(labels)) == len(names)
        assert max(map(estimate_text_width, labels)) <= MAX_LABEL_WIDTH + 1e-9


def test_shorten_labels_difference_within_word_is_kept():
    labels = shorten_labels(f"{'a' * 50}{letter}{'a' * 50}" for letter in "XY")
    assert "X" in labels[0]
    assert "Y" in labels[1]


def test_display_names_apply_only_within_block():
    with set_variable_names(VariableNames(["p1", "p2"], {"p1": "TP53 (p1)"})):
        assert shorten_labels(["p1", "p2", "p2"]) == ["TP53 (p1)", "p2", "p2"]
    assert shorten_labels(["p1"]) == ["p1"]


def count_matches(label, names):
    pattern = re.compile(".*".join(map(re.escape, label.split("…"))))
    return sum(bool(pattern.fullmatch(name)) for name in names)


@pytest.mark.parametrize("max_width", [32, 40])
def test_shorten_labels_of_few_variables_identify_one_among_all(max_width):
    names = [
        f"{measure} of grey matter in {side} {level} {lobe} Gyrus, adjusted for head size"
        for measure, side, level, lobe in product(
            ["Volume", "Area"], ["left", "right"], ["Upper", "Middle"], ["Frontal", "Insular"]
        )
    ]
    with set_variable_names(VariableNames(names, {})):
        labels = [shorten_labels([name], max_width)[0] for name in names]
    for rank, label in enumerate(labels, start=1):
        assert count_matches(label, names) == 1 or (max_width < 40 and label.endswith(f" [rank {rank}]"))
        assert estimate_text_width(label) <= max_width


def test_shorten_labels_without_distinguishing_words_give_rank():
    names = [f"{'a' * 50}{letter}{'a' * 50}" for letter in "XY"]
    with set_variable_names(VariableNames(names, {})):
        assert shorten_labels(names[1:])[0].endswith(" [rank 2]")
