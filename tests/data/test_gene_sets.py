"""Reading gene sets, and matching their members to variables."""

import gzip

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from hdselect.data.gene_sets import load_gene_sets
from hdselect.errors import InputError

GENES = ["TP53", "MYC", "EGFR", "KRAS", "BRAF", "PTEN"]
SETS = {"cell cycle": ["TP53", "MYC"], "growth": ["MYC", "EGFR", "KRAS"]}
TABLE = pd.Series(SETS, name="gene").explode().rename_axis("pathway").reset_index()


def read_dataset(names, **options):
    values = np.random.default_rng(0).normal(size=(20, len(names) + 1))
    return hd.read(pd.DataFrame(values, columns=[*names, "y"]), outcome="y", **options)


def load_members(source, dataset=None):
    gene_sets = load_gene_sets(source, dataset or read_dataset(GENES), min_set_size=2)
    rows = gene_sets.membership.toarray()
    return {name: gene_sets.variables[row == 1].tolist() for name, row in zip(gene_sets.names, rows, strict=True)}


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("sets.gmt", "cell cycle\tPTEN\tTP53\tMYC\ngrowth\t\tMYC\tEGFR\tKRAS\tKRAS\tABSENT\n"),
        ("sets.GMT.txt", '\ufeff"cell cycle"\tna\tTP53 \tMYC\t\r\n\t\t\r\n# note\r\ngrowth\tna\tMYC\tEGFR\tKRAS'),
        ("sets.csv", TABLE.to_csv(index=False)),
        ("sets.csv", TABLE.to_csv()),
        ("sets.csv", "Pathways,\n,\n" + TABLE.to_csv(index=False).replace(" ", "\N{NO-BREAK SPACE}", 1)),
        ("sets.tsv", TABLE.to_csv(index=False, header=False, sep="\t")),
        ("sets.csv", TABLE[["gene", "pathway"]].to_csv(index=False, header=["a", "b"], sep=";")),
        ("sets.csv", TABLE.assign(entrez=range(5), source="KEGG").to_csv(index=False)),
        ("sets.csv", TABLE.to_csv(index=False) + ",BRAF\nNA,PTEN\n"),
    ],
)
def test_load_gene_sets_from_file_returns_members(tmp_path, file_name, text):
    (tmp_path / file_name).write_bytes(text.encode())
    assert load_members(tmp_path / file_name) == SETS


def test_load_gene_sets_from_compressed_gmt_numbers_repeated_name(tmp_path):
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(b"a\t\tTP53\tMYC\na\t\tEGFR\tKRAS\n"))
    assert load_members(str(tmp_path / "sets.gmt.gz")) == {"a": ["TP53", "MYC"], "a (2)": ["EGFR", "KRAS"]}


@pytest.mark.parametrize("source", [SETS, TABLE, TABLE.set_index("gene"), TABLE.iloc[[0, 1, 2, 3, 4, 4]]])
def test_load_gene_sets_from_python_object_returns_members(source):
    assert load_members(source) == SETS


def test_load_gene_sets_with_numeric_ids_returns_members(tmp_path):
    (tmp_path / "sets.csv").write_text("a,7157\na,4609\nb,1956\nb,4609\n")
    dataset = read_dataset(["7157", "4609", "1956", "3845", "673"])
    assert load_members(tmp_path / "sets.csv", dataset) == {"a": ["7157", "4609"], "b": ["4609", "1956"]}


def test_load_gene_sets_with_annotation_matches_every_probe_of_symbol():
    probes = [f"p{index}_at" for index in range(6)]
    annotation = pd.DataFrame({"probe": probes, "symbol": ["Tp53", "Tp53", "Ddr1 /// Mir4640", "Myc", "---", "Egfr"]})
    members = load_members({"a": ["TP53", "MIR4640", "p4_at"]}, read_dataset(probes, annotation=annotation))
    assert members == {"a": ["p0_at", "p1_at", "p2_at", "p4_at"]}


def test_load_gene_sets_with_decorated_names_matches_plain_members():
    names = ["HLA.A", "ENSG00000141510.17", "MYC|4609", "EGFR", "EGFR", "KRAS", "BRAF"]
    members = load_members({"a": ["HLA-A", "ENSG00000141510", "MYC", "egfr"]}, read_dataset(names))
    assert members == {"a": ["HLA.A", "ENSG00000141510.17", "MYC|4609", "EGFR", "EGFR (2)"]}


def test_load_gene_sets_with_symbols_differing_in_case_prefers_exact_match():
    assert load_members({"a": ["dl", "MYC"]}, read_dataset(["dl", "Dl", *GENES])) == {"a": ["dl", "MYC"]}


def test_load_gene_sets_with_covariate_as_member_counts_it_as_unmatched():
    gene_sets = load_gene_sets(SETS | {"b": ["PTEN", ""]}, read_dataset(GENES, covariates="PTEN"), min_set_size=2)
    assert (gene_sets.n_members, gene_sets.n_matched_members, gene_sets.n_matched_variables) == (5, 4, 4)


def test_load_gene_sets_with_small_panel_and_large_collection_is_accepted():
    assert load_members({"a": ["TP53", "MYC", *map(str, range(1000))]}) == {"a": ["TP53", "MYC"]}


def test_load_gene_sets_with_few_chance_matches_raises():
    dataset = read_dataset([f"probe{index}_at" for index in range(100)] + GENES[:2])
    with pytest.raises(InputError, match=r"match 2 of the 102 members.*annotation"):
        load_members({"a": [*GENES[:2], *(f"G{index}" for index in range(100))]}, dataset)


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("sets.gmt", "", "no set with a member"),
        ("sets.gmt", "a,na,TP53,MYC\n", "Line 1 of sets.gmt has no tab"),
        ("sets.gmt", "a\tna\tTP53\n", "the largest has 1"),
        ("sets.txt", "TP53\nMYC\nEGFR\n", "only one column"),
        ("sets.txt", "a\t\tTP53\tMYC\nb\t\tMYC\tEGFR\tKRAS\nc\t\tMYC\tPTEN\n", r"extension \.gmt"),
        ("sets.csv", "a,b,c\nTP53,MYC,EGFR\nMYC,KRAS,PTEN\n", "one row per member"),
    ],
)
def test_load_gene_sets_from_unusable_file_names_cause(tmp_path, file_name, text, message):
    (tmp_path / file_name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_members(tmp_path / file_name)


@pytest.mark.parametrize(
    ("source", "message"),
    [("absent.gmt", "There is no file"), (GENES, "a path, a mapping"), ({"a": "TP53"}, "list of variables")],
)
def test_load_gene_sets_from_invalid_source_names_cause(source, message):
    with pytest.raises(InputError, match=message):
        load_members(source)
