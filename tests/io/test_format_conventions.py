"""Each format's own missing codes, quoting, categories and declared sizes are honoured."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from file_fixtures import import_anndata
from pyarrow import feather, parquet
from scipy import sparse

import hdselect as hd
from hdselect import InputError
from hdselect.io import lazy_columns

IDS = [f"S{number:02}" for number in range(12)]
OUTCOME = np.arange(12) + 0.5
VALUES = np.random.default_rng(0).normal(8, 1, (8, 12)).round(3)
GENES = [f"g{number}" for number in range(8)]
COUNTS = np.random.default_rng(0).poisson(20, (12, 30))


def write_tsv(name, rows):
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return name


def write_sheet(ids=IDS):
    pd.DataFrame({"sample": ids, "y": OUTCOME}).iloc[::-1].to_csv("sheet.csv", index=False)
    return "sheet.csv"


def write_gct(annotations, descriptions=("a",) * 8, values=VALUES):
    header_rows = [["id", "symbol", *IDS], *([name, "na", *row] for name, row in annotations.items())]
    rows = ([gene, text, *row] for gene, text, row in zip(GENES, descriptions, values, strict=True))
    return write_tsv("a.gct", [["#1.3"], [8, 12, 1, len(annotations)], *header_rows, *rows])


def write_series(characteristics, probes=GENES, n_declared_rows=8):
    rows = [
        ["!Sample_geo_accession", *IDS],
        ["!Sample_characteristics_ch1", *(f'"{cell}"' for cell in characteristics)],
        ["!Sample_data_row_count", *[n_declared_rows] * 12],
        ["!series_matrix_table_begin"],
        ["ID_REF", *IDS],
        *([probe, *row] for probe, row in zip(probes, VALUES, strict=True)),
        ["!series_matrix_table_end"],
    ]
    return write_tsv("series.txt", rows)


@pytest.mark.parametrize("code", ["-666", "-666.0", "na"])
def test_read_gct_missing_code_in_annotation_drops_sample(code, read):
    np.testing.assert_array_equal(read(write_gct({"y": [code, code, *OUTCOME[2:]]})).y, OUTCOME[2:])


def test_read_gct_missing_code_in_values_and_labels_is_missing(read):
    values = VALUES.copy()
    values[0, 0] = -666
    dataset = read(write_gct({"y": OUTCOME}, ["-666", *"bcdefgh"], values), missing="drop")
    assert dataset.n_samples == 11
    assert "g0" not in dataset.labels


@pytest.mark.parametrize(
    "descriptions",
    [
        ["a", '"cut off', "b", "c", '"cut off too', "d", "e", "f"],
        ['"cut off', *"abcdefg"],
        ['"quoted, whole"', '5" UTR', '"a" and "b', *"abcd", 'end"'],
    ],
)
def test_read_gct_stray_quotes_keeps_every_row(descriptions, read):
    np.testing.assert_array_equal(read(write_gct({"y": OUTCOME}, descriptions)).X, VALUES.T)


def test_read_gct_as_csv_with_rows_joined_by_quotes_raises(read):
    text = Path(write_gct({"y": OUTCOME}, ['"a', 'b"', *"cdefgh"])).read_text()
    Path("a.csv").write_text(text.replace("\t", ","))
    with pytest.raises(InputError, match="quote"):
        read("a.csv")


def test_read_gct_rows_longer_than_header_raises(read):
    with pytest.raises(InputError, match="8 rows of 14 fields, but has 8 of 15"):
        read(write_gct({"y": OUTCOME}, ["a\t7"] * 8))


def test_read_cls_more_class_names_than_declared_raises(read):
    Path("a.cls").write_text("12 2 1\n# normal tissue tumour\n" + "0 1 " * 6)
    with pytest.raises(InputError, match="2 classes, but has 12 and 3"):
        read(write_gct({"y": OUTCOME}), "a.cls", outcome="class")


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("relapse (1=yes, 0=no): {}", "relapse (1=yes, 0=no)"),
        ("size <=2cm: {}", "size <=2cm"),
        ("sex: f; months (start: 0, end: 12): {}", "months (start: 0, end: 12)"),
        ("cd4:cd8 ratio: {}", "cd4:cd8 ratio"),
        ("weight, kg: {}", "weight, kg"),
        ("age={}", "age"),
        ("age (0=birth):{}", "age (0=birth)"),
    ],
)
def test_read_geo_punctuation_in_characteristic_keeps_name(template, name, read):
    np.testing.assert_array_equal(read(write_series(map(template.format, OUTCOME)), outcome=name).y, OUTCOME)


@pytest.mark.parametrize(("n_declared_rows", "expected"), [(8, False), (9, True)])
def test_read_geo_fewer_rows_than_declared_warns(n_declared_rows, expected, read):
    dataset = read(write_series(map("y: {}".format, OUTCOME), n_declared_rows=n_declared_rows))
    assert any("declares" in note.text for note in dataset.notes) == expected


@pytest.mark.parametrize(
    "write_file",
    [
        lambda: write_gct({"y": OUTCOME, "g1": ["pos", "neg"] * 6}),
        lambda: write_series(f"y: {y}; g1: {'neg' if y // 1 % 2 else 'pos'}" for y in OUTCOME),
    ],
)
def test_read_annotation_named_like_feature_keeps_both(write_file, read):
    name = write_file()
    np.testing.assert_array_equal(read(name).X[GENES], VALUES.T)
    by_annotation = read(name, outcome="g1", positive="pos")
    assert by_annotation.y.tolist() == [1, 0] * 6
    assert by_annotation.X.columns.tolist() == GENES
    assert read(name, covariates="g1").n_variables == 8


@pytest.mark.parametrize("is_sparse", [False, True])
def test_predict_h5ad_gene_named_like_obs_uses_gene(is_sparse, read, monkeypatch):
    monkeypatch.setattr(lazy_columns, "MAX_EAGER_CELLS", 0)
    obs = pd.DataFrame({"y": VALUES[1] + OUTCOME / 100, "g1": ["pos", "neg"] * 6}, IDS)
    matrix = sparse.csr_matrix(VALUES.T) if is_sparse else VALUES.T
    import_anndata().AnnData(matrix, obs, pd.DataFrame(index=GENES)).write_h5ad("a.h5ad")
    dataset = read("a.h5ad")
    assert dataset.X.columns.tolist() == GENES
    fitted = hd.SPLS(n_components=1, eta=0.9).fit(pd.DataFrame(VALUES.T, IDS, GENES), dataset.y)
    predictions = hd.SavedModel.from_estimator(fitted, dataset).predict("a.h5ad")
    np.testing.assert_allclose(predictions, fitted.predict(pd.DataFrame(VALUES.T, IDS, GENES)))


def format_shared(ids, label="0.03", n_otus=30):
    header = ["label", "Group", "numOtus", *(f"Otu{number:03}" for number in range(n_otus))]
    return [header, *([label, name, n_otus, *row[:n_otus]] for name, row in zip(ids, COUNTS, strict=True))]


@pytest.mark.parametrize(
    "ids",
    [
        [f"1.{number}" for number in range(1, 13)],
        [f"{number // 2:0{2 + number % 2}}" for number in range(12)],
        ["1e1", "10", "NA", *(f"{number}e2" for number in range(9))],
    ],
)
def test_read_mothur_numeric_group_names_stay_text(ids, read):
    dataset = read(write_tsv("a.shared", format_shared(ids)), write_sheet(ids), prepare="none")
    assert dataset.X.index.tolist() == ids
    np.testing.assert_array_equal(dataset.y, OUTCOME)


@pytest.mark.parametrize("first_row", [0, 1])
def test_read_mothur_labels_with_different_otu_counts_returns_each(first_row, read):
    write_tsv("a.shared", [*format_shared(IDS, "unique"), *format_shared(IDS, "0.10", 20)[first_row:]])
    np.testing.assert_array_equal(read("a.shared::0.10", write_sheet(), prepare="none").X, COUNTS[:, :20])


def test_join_mothur_numeric_groups_in_second_column_matches_text(read):
    ids = [f"1.{number}" for number in range(1, 13)]
    pd.DataFrame({"y": OUTCOME, "group": ids}).iloc[::-1].to_csv("design.csv", index=False)
    dataset = read(write_tsv("a.shared", format_shared(ids)), "design.csv", prepare="none")
    np.testing.assert_array_equal(dataset.y, OUTCOME)


def test_read_mothur_fewer_counts_than_declared_raises(read):
    *rows, last_row = format_shared(IDS)
    with pytest.raises(InputError, match="S11 declares 30 OTUs, but has 28"):
        read(write_tsv("a.shared", [*rows, last_row[:-2]]), write_sheet(), prepare="none")


@pytest.mark.parametrize(("n_exons", "command_length"), [(300, 1), (30_000, 1), (300, 2000), (300, 0)])
def test_read_feature_counts_many_exons_splits_at_tabs(n_exons, command_length, read):
    comment = [["# Program:featureCounts v2.0.3; Command:" + '"a" ' * command_length]] if command_length else []
    header = ["Geneid", "Chr", "Start", "End", "Strand", "Length", *map("{}.bam".format, IDS)]
    exons = [";".join([value] * n_exons) for value in ("1", "1000", "1050", "+")]
    rows = [[f"gene{number}", *exons, 900, *row] for number, row in enumerate(COUNTS.T)]
    dataset = read(write_tsv("counts.txt", [*comment, header, *rows]), write_sheet(), prepare="none")
    np.testing.assert_array_equal(dataset.X, COUNTS)


@pytest.mark.parametrize(("separator", "list_separator"), [(",", ";"), (",", ","), ("\t", ";")])
def test_read_maxquant_long_field_keeps_every_protein(separator, list_separator, read):
    table = pd.DataFrame(VALUES, pd.Index(GENES, name="Protein IDs"), IDS).add_prefix("LFQ intensity ")
    table["Fasta headers"] = "Kinase, putative"
    table["Evidence IDs"] = [list_separator.join(["100000"] * 25_000), *"1234567"]
    table.to_csv("proteinGroups.txt", sep=separator)
    np.testing.assert_array_equal(read("proteinGroups.txt", write_sheet(), prepare="none").X, VALUES.T)


def test_read_maxquant_stray_quotes_keeps_every_protein(read):
    header = ["Protein IDs", "Fasta headers", *map("LFQ intensity {}".format, IDS)]
    rows = [[gene, '"cut off', *row] for gene, row in zip(GENES, VALUES, strict=True)]
    dataset = read(write_tsv("proteinGroups.txt", [header, *rows]), write_sheet(), prepare="none")
    np.testing.assert_array_equal(dataset.X, VALUES.T)


def write_arrow(name, labels, is_ordered):
    outcome = pa.DictionaryArray.from_arrays([0, 1] * 6, labels, ordered=is_ordered)
    write_table = feather.write_feather if name.endswith(".feather") else parquet.write_table
    write_table(pa.table({"a": VALUES[0], "b": VALUES[1], "y": outcome}), name)
    return name


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
@pytest.mark.parametrize("labels", [["tumor", "normal"], ["yes", "no"], ["B", "A"]])
def test_read_arrow_dictionary_has_reference_level_only_if_ordered(name, labels, read):
    assert read(write_arrow(name, labels, False)).classes == labels[::-1]
    assert read(write_arrow(name, labels, True)).classes == labels


def test_read_h5ad_unordered_categories_have_no_reference_level(read):
    obs = pd.DataFrame({"y": pd.Categorical(["tumor", "normal"] * 6, ["tumor", "normal"])}, IDS)
    import_anndata().AnnData(VALUES.T, obs).write_h5ad("a.h5ad")
    assert read("a.h5ad").classes == ["normal", "tumor"]


@pytest.mark.parametrize(
    ("suffix", "code", "label", "n_levels"),
    [
        ("dta", 9, "Unknown", 3),
        ("sav", 3, "Not applicable", 3),
        ("dta", -1, "-1. Unknown/refused", 3),
        ("sav", 3, "Unknown primary", 4),
    ],
)
def test_read_value_labels_masks_only_nonresponse(suffix, code, label, n_levels, read):
    write_file = getattr(pytest.importorskip("pyreadstat"), f"write_{suffix}")
    frame = pd.DataFrame({"a": VALUES[0], "b": VALUES[1], "y": [0, 1, 2, code] * 3})
    write_file(frame, f"a.{suffix}", variable_value_labels={"y": {0: "None", 1: "Mild", 2: "Severe", code: label}})
    assert read(f"a.{suffix}", kind="ordinal").y.tolist() == [*range(n_levels)] * 3
