"""Files in instrument formats yield the values, samples and metadata that they hold."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from file_fixtures import import_anndata
from scipy import sparse

import hdselect as hd
from benchmarks import raw_data
from hdselect import InputError
from hdselect.io import lazy_columns


@pytest.fixture
def gene_counts():
    X, y = raw_data.make_counts(0, 12, 40, log_mean=5)
    pd.Series(y, X.index, name="y").iloc[::-1].to_csv("samples.csv")
    return X, y


def format_tsv(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def assert_dataset_equal(dataset, X, y):
    np.testing.assert_array_equal(dataset.X, X)
    np.testing.assert_array_equal(dataset.y, y)
    assert dataset.X.columns.tolist() == X.columns.tolist()


def format_series_matrix(X, y, with_values=True):
    characteristics = [
        [f'"state: {"case" if class_index else "control"}"', f'"age: {30 + 3 * n}"'] for n, class_index in enumerate(y)
    ]
    characteristics[2].reverse()
    header_rows = [
        ["!Series_title", '"A study"'],
        ["!Sample_title", *(f"lib{n}x" for n in range(len(X)))],
        ["!Sample_geo_accession", *X.index],
        *(["!Sample_characteristics_ch1", *cells] for cells in zip(*characteristics, strict=True)),
        ["!series_matrix_table_begin"],
        ['"ID_REF"', *X.index],
    ]
    return format_tsv([*header_rows, *(X.T.itertuples() if with_values else []), ["!series_matrix_table_end"]])


def test_read_geo_series_includes_phenotypes(gene_counts, read):
    counts, y = gene_counts
    X = np.log(counts + 0.5).round(2)
    Path("GSE1_series_matrix.txt.gz").write_bytes(gzip.compress(format_series_matrix(X, y).encode()))
    assert_dataset_equal(read("GSE1_series_matrix.txt.gz", outcome="state"), X, y)
    assert read("GSE1_series_matrix.txt.gz", outcome="state", covariates="age").X["age"].iloc[2] == 36
    Path("truncated.txt").write_text(format_series_matrix(X, y)[:-200])
    with pytest.raises(InputError, match="ends before its table does"):
        read("truncated.txt", outcome="state")


@pytest.mark.parametrize(("separator", "quoting"), [(",", csv.QUOTE_MINIMAL), (";", csv.QUOTE_ALL)])
def test_read_geo_and_gct_resaved_as_csv_returns_same_data(gene_counts, read, separator, quoting):
    counts, y = gene_counts
    X = np.log(counts + 0.5).round(2)
    gct = format_tsv([["#1.3"], [40, 12, 0, 1], ["id", *X.index], ["y", *y], *X.T.itertuples()])
    for text, outcome in (f"My notes\n{format_series_matrix(X, y)}", "state"), (gct, "y"):
        rows = [[*row, *[""] * 13][:13] for row in csv.reader(text.splitlines(), delimiter="\t")]
        with Path("saved.csv").open("w", newline="") as stream:
            csv.writer(stream, delimiter=separator, quoting=quoting).writerows(rows)
        assert_dataset_equal(read("saved.csv", outcome=outcome), X, y)


def test_read_geo_series_without_values_serves_as_sample_table(gene_counts, read):
    X, y = gene_counts
    Path("series.txt").write_text(format_series_matrix(X, y, with_values=False))
    X.set_axis([f"lib{n}x" for n in range(len(X))]).T.to_csv("counts.csv")
    assert_dataset_equal(read("counts.csv", "series.txt", outcome="state", prepare="none"), X, y)


@pytest.mark.parametrize("labels", [["0", "1"], ["control", "case"]])
def test_read_gct_with_cls_returns_classes_and_labels(gene_counts, read, labels):
    X, y = gene_counts
    rows = [[gene, gene.upper() + "A", *values] for gene, *values in X.T.itertuples()]
    Path("a.gct").write_text(format_tsv([["#1.2"], X.T.shape, ["Name", "Description", *X.index], *rows]))
    Path("a.cls").write_text(f"12 2 1\n# control case\n{' '.join(labels[class_index] for class_index in y)}\n")
    dataset = read("a.gct", "a.cls", outcome="class", prepare="none")
    assert_dataset_equal(dataset, X, y)
    assert dataset.labels["g3"] == "G3A"
    Path("truncated.gct").write_text(format_tsv([["#1.2"], X.T.shape, ["Name", "Description", *X.index], *rows[:-1]]))
    with pytest.raises(InputError, match="declares 40 rows"):
        read("truncated.gct", "a.cls", outcome="class")


def test_read_gct_with_sample_metadata_finds_outcome(gene_counts, read):
    X, y = gene_counts
    rows = [[gene, 7, "na", *values] for gene, *values in X.T.itertuples()]
    header_rows = [["id", "length", "symbol", *X.index], ["y", "na", "na", *y], ["rin", "na", "na", *np.arange(12) / 3]]
    Path("a.gct").write_text(format_tsv([["#1.3"], [40, 12, 2, 2], *header_rows, *rows]))
    assert_dataset_equal(read("a.gct", prepare="none"), X, y)


@pytest.mark.parametrize("path", ["/data/run 1/{}.sorted.bam", "star/{}/Aligned.sortedByCoord.out.bam"])
def test_read_feature_counts_matches_samples_by_name_or_path(gene_counts, read, path):
    X, y = gene_counts
    header = ["Geneid", "Chr", "Start", "End", "Strand", "Length", *map(path.format, X.index)]
    rows = [[gene, "1;1", "5;90", "50;200", "+;+", 157, *values] for gene, *values in X.T.itertuples()]
    Path("counts.txt").write_text(
        format_tsv([['# Program:featureCounts v2.0.1; Command:"featureCounts"'], header, *rows])
    )
    with pytest.raises(InputError, match="--prepare counts"):
        read("counts.txt", "samples.csv")
    assert_dataset_equal(read("counts.txt", "samples.csv", prepare="none"), X, y)
    pd.DataFrame({"bam": header[6:], "y": y}).iloc[::-1].to_csv("paths.csv", index=False)
    assert_dataset_equal(read("counts.txt", "paths.csv", prepare="none"), X, y)


@pytest.mark.parametrize("space", [" ", "."])
def test_read_maxquant_drops_decoys_and_selects_quantity(gene_counts, read, space):
    X, y = gene_counts
    values = pd.concat([X.T, X.T.iloc[:2].set_axis(["REV__g0", "keratin"])])
    table = pd.concat([(values + 1).add_prefix("Intensity "), values.add_prefix("LFQ intensity ")], axis=1)
    table.insert(0, "Gene names", [f"{name}A" for name in table.index])
    table.insert(0, "Protein IDs", table.index + ";other")
    table["Potential contaminant"] = np.where(table.index == "keratin", "+", "")
    table.rename(columns=lambda name: name.replace(" ", space)).to_csv("proteinGroups.txt", sep="\t", index=False)
    with pytest.raises(InputError, match="--prepare intensities"):
        read("proteinGroups.txt", "samples.csv")
    dataset = read("proteinGroups.txt", "samples.csv", prepare="none")
    assert_dataset_equal(dataset, X, y)
    assert dataset.labels["g1"] == "g1A"
    table.iloc[:, [*range(2, table.shape[1]), 0, 1]].to_csv("perseus.csv", index=False)
    assert_dataset_equal(read("perseus.csv", "samples.csv", prepare="none"), X, y)
    assert_dataset_equal(read("proteinGroups.txt::Intensity", "samples.csv", prepare="none"), X + 1, y)


def test_read_mothur_several_labels_requires_label(gene_counts, read):
    X, y = gene_counts
    rows = [[label, sample, 40, *values] for label in ("unique", 0.03) for sample, *values in X.itertuples()]
    Path("a.shared").write_text(format_tsv([["label", "Group", "numOtus", *X], *rows, [""] * 43]))
    with pytest.raises(InputError, match=r"several labels: unique and 0\.03"):
        read("a.shared", "samples.csv")
    assert_dataset_equal(read("a.shared::0.03", "samples.csv", prepare="none"), X, y)


@pytest.fixture
def genotypes():
    """The same markers, with missing calls, written as .bed, .raw and VCF, and a table with the outcome."""
    bed_reader = pytest.importorskip("bed_reader")
    rng = np.random.default_rng(0)
    values = rng.binomial(2, 0.3, (61, 30)).astype(float)
    values[:, 4] = 0
    ids = [f"n{i}" for i in range(61)]
    y = values[:, 7] + rng.normal(0, 0.3, 61)
    values[rng.integers(61, size=40), rng.integers(30, size=40)] = np.nan
    markers = {"sid": [f"rs{j}" for j in range(30)], "chromosome": ["1"] * 30, "bp_position": 5000 * np.arange(1, 31)}
    for name, counted, (first, second) in ("a", values, "AG"), ("flipped", 2 - values, "GA"):
        alleles = {"allele_1": [first] * 30, "allele_2": [second] * 30}
        bed_reader.to_bed(f"{name}.bed", counted, properties={"fid": ids, "iid": ids, **markers, **alleles})
    table = pd.DataFrame(values, ids, [f"rs{j}_A" for j in range(30)])
    pedigree = pd.DataFrame({"FID": ids, "IID": ids, "PAT": 0, "MAT": 0, "SEX": 0, "PHENOTYPE": -9}, ids)
    pedigree.join(table).to_csv("a.raw", sep=" ", na_rep="NA", index=False, float_format="%g")
    calls = table.T.map(lambda copies: {0: "0/0:9", 1: "1|0:12", 2: "1/1"}.get(copies, "./."))
    rows = [[1, 5000 * (j + 1), f"rs{j}", "G", "A", ".", "PASS", ".", "GT:DP", *calls.iloc[j]] for j in range(30)]
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids]
    Path("a.vcf").write_text(format_tsv([["##fileformat=VCFv4.2"], header, *rows]))
    pd.DataFrame({"IID": ids, "y": y, "age": rng.normal(50, 5, 61)}).iloc[::-1].to_csv("pheno.csv", index=False)
    return table.drop(columns="rs4_A")


@pytest.mark.slow
@pytest.mark.parametrize("max_eager_cells", [0, lazy_columns.MAX_EAGER_CELLS])
@pytest.mark.parametrize("name", ["a.bed", "a.raw", "a.vcf"])
def test_read_genotypes_any_format_returns_same_counts(genotypes, read, monkeypatch, name, max_eager_cells):
    monkeypatch.setattr(lazy_columns, "MAX_EAGER_CELLS", max_eager_cells)
    dataset = read(name, "pheno.csv")
    is_compact = not max_eager_cells and name != "a.raw"
    assert (dataset.X.to_numpy().dtype == np.int8) == is_compact
    expected = genotypes.fillna(genotypes.median() // 1 if is_compact else genotypes.median())
    pd.testing.assert_frame_equal(dataset.X, expected, check_dtype=False, check_names=False)
    assert dataset.positions.loc["rs7_A", "position"] == 40_000
    adjusted = read(name, "pheno.csv", covariates=["age", "rs1_A"], exclude="rs2*")
    assert adjusted.X.columns[:2].tolist() == ["rs0_A", "rs3_A"]
    assert adjusted.covariates == ["age", "rs1_A"]
    assert (adjusted.X["rs0_A"].dtype == np.int8) == is_compact
    methods = [hd.Marginal(n_jobs=1)]
    if name == "a.bed" and is_compact:
        methods.append(hd.HiLasso(n_jobs=1))
    for method in methods:
        tables = [hd.analyse(variant, method, cv=2, report=False).table for variant in (adjusted, adjusted.to_dense())]
        pd.testing.assert_frame_equal(*tables, rtol=1e-5)
    result = hd.analyse(dataset, hd.Marginal(n_jobs=1), cv=3, out="out", report=False)
    assert result.table.index[0] == "rs7_A"
    with pytest.warns(hd.DataWarning, match="Filled"):
        np.testing.assert_allclose(hd.load("out").predict("flipped.bed"), hd.load("out").predict(name))


def test_read_plink_damaged_fileset_raises(genotypes, read):
    Path("a.bed").write_bytes(Path("a.bed").read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        read("a.bed", "pheno.csv")
    Path("a.fam").unlink()
    with pytest.raises(InputError, match=r"needs a\.fam beside it"):
        read("a.bed", "pheno.csv")


def test_read_vcf_irregular_calls_counts_alleles(read):
    ids = list("abcdef")
    pd.DataFrame({"id": ids, "y": np.arange(6) ** 2 / 7}).to_csv("y.csv", index=False)
    rows = [
        ["##fileformat=VCFv4.3"],
        ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids],
        [1, 10, ".", "A", "C,T", ".", ".", ".", "GT", "0/1", "1/2", "2/2", "0/0", "0/.", "0|0"],
        [1, 20, "rs2", "A", "C", ".", "q10", ".", "GT", "0/1", "0/0", "0/0", "0/0", "0/0", "0/0"],
        ["X", 5, "rs3", "A", "G", ".", "PASS", ".", "GT:DS", "1:1.9", "0:0.1", "0/1:1", ".", "0/0:0", "0:0.2"],
    ]
    Path("a.vcf").write_text(format_tsv(rows))
    expected = {"1:10_C": [1, 1, 0, 0, 0, 0], "1:10_T": [0, 1, 2, 0, 0, 0], "rs3_G": [2, 0, 1, 0, 0, 0]}
    assert read("a.vcf", "y.csv").X.to_dict("list") == expected
    assert read("a.vcf::DS", "y.csv").X.to_dict("list") == {"rs3_G": [1.9, 0.1, 1, 0.2, 0, 0.2]}
    Path("edited.vcf").write_text("Notes\n" + format_tsv(rows).replace("C,T", '"C,T"').replace("PASS", "Pass "))
    assert read("edited.vcf", "y.csv").X.to_dict("list") == expected
    Path("a.vcf").write_text(format_tsv(rows)[:-7])
    with pytest.raises(InputError, match="Line 5"):
        read("a.vcf", "y.csv")


@pytest.mark.slow
def test_read_h5ad_sparse_matrix_stays_sparse_and_offers_raw(read, monkeypatch):
    monkeypatch.setattr(lazy_columns, "MAX_EAGER_CELLS", 0)
    anndata = import_anndata()
    counts, y = raw_data.make_counts(0, 40, 250, log_mean=0, n_informative=2)
    obs = pd.DataFrame({"y": y, "age": np.linspace(20, 60, 40)}, counts.index.rename(None))
    var = pd.DataFrame({"gene_symbols": counts.columns + "A"}, counts.columns)
    data = anndata.AnnData(sparse.csr_matrix(counts.to_numpy(np.float32)), obs, var)
    data.raw = data.copy()
    data.X = data.X.log1p()
    data.write_h5ad("cells.h5ad")
    dataset = read("cells.h5ad", covariates="age")
    assert sparse.issparse(dataset.fit_data.X)
    np.testing.assert_allclose(dataset.X["g1"].to_numpy(), np.log1p(counts["g1"]), rtol=1e-6)
    for method in (hd.Panel(), hd.Marginal()):
        result = hd.analyse(dataset, method, cv=2, jobs=1, out="out", force=True)
        assert result.table["symbol"].iloc[0] in ("g0A", "g1A")
    assert len(hd.load("out").predict("cells.h5ad")) == 40
    with pytest.raises(InputError, match="--prepare counts"):
        read("cells.h5ad::raw")
    expected = hd.preprocessing.Counts().fit_transform(counts, y)
    np.testing.assert_allclose(read("cells.h5ad::raw", prepare="counts").X, expected)
