"""A taxon table counts each read once, and proportions support no statement about sequencing depth."""

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.baselines import Lasso


def make_counts(seed=0):
    """Return the reads of 24 species in 8 genera and 2 phyla. Odd samples are sequenced four times as deeply."""
    rng = np.random.default_rng(seed)
    names = [f"p__P{index // 12}|g__G{index // 3}|s__S{index}" for index in range(24)]
    reads = [rng.multinomial(500 + 1500 * (row % 2), rng.dirichlet(np.ones(24))) for row in range(30)]
    return pd.DataFrame(reads, pd.Index([f"S{seed}{row:02}" for row in range(30)], name="sample"), names)


def stack_ranks(species):
    totals = [species.T.groupby(lambda name, n=n: "|".join(name.split("|")[:n])).sum().T for n in (1, 2)]
    return pd.concat([*totals, species], axis=1)


def convert_to_percentages(counts):
    return 100 * counts.div(counts.sum(axis=1), axis=0)


def read_taxa(table, index):
    return hdselect.read(table, pd.DataFrame({"y": np.arange(30) % 2}, index), outcome="y", prepare="microbiome")


NAMINGS = {
    "bars": str,
    "semicolons without prefixes": lambda name: "; ".join(rank[3:] for rank in name.split("|")),
    "dots from R": lambda name: name.replace("|", "."),
    "no lineage": lambda name: name.rpartition("|")[2],
}


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("naming", NAMINGS)
def test_read_stacked_ranks_uses_finest(naming, is_transposed):
    species = convert_to_percentages(make_counts())
    stacked = stack_ranks(species).round(5).rename(columns=NAMINGS[naming])
    dataset = read_taxa(stacked.T if is_transposed else stacked, species.index)
    pd.testing.assert_frame_equal(dataset.X, read_taxa(stacked.iloc[:, 10:], species.index).X)
    assert len(next(note for note in dataset.notes if note.kind == "stacked_ranks").items) == 10


def test_read_unassigned_reads_under_short_lineages_keeps_them():
    counts = make_counts()
    counts.columns = [name.rpartition("|")[0] if index % 3 == 0 else name for index, name in enumerate(counts)]
    assert read_taxa(counts, counts.index).X.shape == (30, 24)


def test_predict_stacked_ranks_equals_finest_rank():
    counts = make_counts()
    table = stack_ranks(counts).assign(y=np.log(convert_to_percentages(counts).iloc[:, 0] + 1))
    hdselect.analyse(hdselect.read(table, outcome="y", prepare="microbiome"), Lasso(), jobs=1).write(
        "out", report=False
    )
    model = hdselect.load("out")
    new = make_counts(seed=1)
    np.testing.assert_allclose(model.predict(stack_ranks(new).T), model.predict(new))


@pytest.mark.parametrize(
    "convert",
    [
        lambda shares: shares.mul(0.01 - 1e-5 * (np.arange(30) % 2), axis=0),
        lambda shares: shares.mul(1 - 0.2 * (np.arange(30) % 2), axis=0),
        lambda shares: (shares * 1e4).mul(1 - 0.01 * (np.arange(30) % 2), axis=0).round(),
    ],
)
def test_read_proportions_makes_no_statement_on_depth(convert):
    shares = convert(convert_to_percentages(make_counts()))
    dataset = read_taxa(shares, shares.index)
    assert not [note for note in dataset.notes if "depth" in note.text]
    assert not [test for test in dataset.confounding_tests if "depth" in test.property_name]


def test_read_counts_reports_confounded_depth():
    counts = make_counts()
    assert any("Sequencing depth follows y" in note.text for note in read_taxa(counts, counts.index).notes)
