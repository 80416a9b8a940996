"""PLINK's files and VCF mean what their specifications say. PLINK 1.9 and 2 gave the expected keys, codes and names."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from hdselect import InputError

bed_reader = pytest.importorskip("bed_reader")

N_SAMPLES = 24
IDS = [f"S{number:02}" for number in range(N_SAMPLES)]
OUTCOME = np.arange(N_SAMPLES) + 0.5
GENOTYPES = np.random.default_rng(0).binomial(2, 0.4, (N_SAMPLES, 5)).astype(float)
SIBLING_KEYS = [f"F{number // 4}" for number in range(N_SAMPLES)], [str(number % 4 + 1) for number in range(N_SAMPLES)]


def write_bed(family_ids=IDS, ids=IDS, values=GENOTYPES, name="a.bed", **properties):
    bed_reader.to_bed(name, values, properties={"fid": family_ids, "iid": ids, **properties})
    return name


def write_sheet(name, columns, rows=slice(None, None, -1), **options):
    pd.DataFrame(columns).iloc[rows].to_csv(name, **{"sep": " ", "index": False, **options})
    return name


def write_vcf(records, name="a.vcf", ids=IDS):
    """Write `records` of (ID, REF, ALT, FORMAT, calls), and the outcome to y.csv. The calls repeat as needed."""
    lines = [["##fileformat=VCFv4.3"], ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids]]
    for number, (marker, ref, alt, keys, calls) in enumerate(records, 1):
        lines.append(["1", f"{number}00", marker, ref, alt, ".", "PASS", ".", keys, *np.resize(calls, len(ids))])
    Path(name).write_text("".join("\t".join(line) + "\n" for line in lines))
    write_sheet("y.csv", {"sample": IDS, "y": OUTCOME}, sep=",")
    return name


def format_calls(counts):
    return [("0/0", "0/1", "1/1")[int(count)] for count in counts]


BACKGROUND = [(f"rs{index}", "A", "C", "GT", format_calls(GENOTYPES[:, index])) for index in (3, 4)]


def test_join_plink_relative_without_phenotype_is_dropped(read):
    family_ids = [f"F{number % 21}" for number in range(N_SAMPLES)]
    sheet = write_sheet("a.pheno", {"FID": family_ids, "IID": IDS, "y": OUTCOME}, rows=slice(21))
    np.testing.assert_array_equal(read(write_bed(family_ids), sheet).y, OUTCOME[:21])


def test_join_plink_same_iid_in_other_family_is_dropped(read):
    sheet = write_sheet("a.pheno", {"FID": ["other", *IDS[1:]], "IID": IDS, "y": OUTCOME})
    np.testing.assert_array_equal(read(write_bed(), sheet).y, OUTCOME[1:])


@pytest.mark.parametrize(
    ("name", "family_column", "options", "outcome"),
    [
        ("a.pheno", "FID", {}, "y"),
        ("a.psam", "#FID", {"sep": "\t"}, "y"),
        ("a.csv", "fid", {"sep": ","}, "y"),
        ("a.pheno", "FID", {"header": False}, "x2"),
    ],
)
def test_join_plink_repeated_iids_matches_with_family(name, family_column, options, outcome, read):
    sheet = write_sheet(name, {family_column: SIBLING_KEYS[0], "IID": SIBLING_KEYS[1], "y": OUTCOME}, **options)
    dataset = read(write_bed(*SIBLING_KEYS), sheet, outcome=outcome, independent=True)
    np.testing.assert_array_equal(dataset.y, OUTCOME)
    np.testing.assert_array_equal(dataset.X, GENOTYPES)


def test_join_plink_repeated_iids_without_family_raises(read):
    sheet = write_sheet("a.pheno", {"IID": ["1", "2", "3", "4"], "y": OUTCOME[:4]})
    with pytest.raises(InputError, match="sample IDs match"):
        read(write_bed(*SIBLING_KEYS), sheet)


def test_join_plink_absent_family_ids_matches_by_iid(read):
    sheet = write_sheet("a.pheno", {"FID": IDS, "IID": IDS, "y": OUTCOME})
    np.testing.assert_array_equal(read(write_bed(["0"] * N_SAMPLES), sheet).y, OUTCOME)


@pytest.mark.parametrize("independent", [False, True])
def test_read_plink_numeric_family_id_is_not_predictor(independent, read):
    sheet = write_sheet("a.pheno", {"FID": [1, 2] * 12, "IID": IDS, "y": OUTCOME})
    np.testing.assert_array_equal(read(write_bed(["1", "2"] * 12), sheet, independent=independent).X, GENOTYPES)


def test_join_vcf_exported_by_plink_matches_family_and_iid(read):
    vcf = write_vcf(BACKGROUND, ids=list(map("{}_{}".format, *SIBLING_KEYS, strict=True)))
    sheet = write_sheet("a.pheno", {"FID": SIBLING_KEYS[0], "IID": SIBLING_KEYS[1], "y": OUTCOME})
    np.testing.assert_array_equal(read(vcf, sheet, independent=True).y, OUTCOME)


@pytest.mark.parametrize(
    ("name", "keys", "code"),
    [
        ("a.psam", {"#IID": IDS}, "-9.0"),
        ("a.txt", {"IID": IDS}, "-9"),
        ("a.psam", {"#FID": IDS, "IID": IDS, "PAT": 0, "MAT": 0, "SEX": 1, "PHENOTYPE": 1}, "-9"),
    ],
)
def test_read_plink_quantitative_phenotype_masks_minus_nine(name, keys, code, read):
    sheet = write_sheet(name, {**keys, "y": [code, code, *OUTCOME[2:]]}, sep="\t")
    np.testing.assert_array_equal(read(write_bed(), sheet).y, OUTCOME[2:])


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([1, 2, 2, 0], {}),
        ([1, 2, 2, 0], {"positive": "2"}),
        ([0, 1, 1, -9], {}),
        (["control", "case", "case", "NONE"], {}),
    ],
)
def test_read_plink_case_control_phenotype_masks_unknown(values, options, read):
    sheet = write_sheet("a.pheno", {"FID": IDS, "IID": IDS, "y": values * 6})
    assert read(write_bed(), sheet, **options).y.tolist() == [0, 1, 1] * 6


def test_read_plink_zero_in_covariate_or_count_is_value(read):
    sheet = write_sheet("a.pheno", {"FID": IDS, "IID": IDS, "y": OUTCOME, "count": [0, 1, 2] * 8, "SEX": [0, 1] * 12})
    assert read(write_bed(), sheet, covariates="count,SEX").n_samples == N_SAMPLES
    assert read(write_bed(), sheet, outcome="count", kind="ordinal").n_samples == N_SAMPLES


def test_validate_plink_count_outcome_keeps_zeros(read):
    sheet = write_sheet("a.pheno", {"FID": IDS, "IID": IDS, "y": GENOTYPES[:, 0]})
    hd.analyse(read(write_bed(), sheet, kind="ordinal"), hd.Marginal(n_jobs=1), cv=0, out="out", report=False)
    new_ids = [f"N{number}" for number in range(N_SAMPLES)]
    values = np.random.default_rng(1).binomial(2, 0.4, GENOTYPES.shape).astype(float)
    sheet = write_sheet("b.pheno", {"FID": new_ids, "IID": new_ids, "y": values[:, 0]})
    assert len(hd.validate("out", write_bed(new_ids, new_ids, values, "b.bed"), sheet).predictions) == N_SAMPLES


def test_read_fam_as_sample_table_names_phenotype(read):
    write_bed(pheno=["1", "2", "0"] * 8)
    assert read(write_vcf(BACKGROUND), "a.fam", outcome="PHENOTYPE").y.tolist() == [0, 1] * 8


def test_read_bed_id_ending_in_allele_appends_counted_allele(read):
    markers = {"sid": ["1:100_A_G", "1_200_C_T", "rs1_A", "rs2", "rs3"], "allele_1": list("ACACA")}
    dataset = read(write_bed(**markers), write_sheet("a.pheno", {"IID": IDS, "y": OUTCOME}))
    assert dataset.X.columns.tolist() == ["1:100_A_G_A", "1_200_C_T_C", "rs1_A_A", "rs2_C", "rs3_A"]


def test_read_vcf_id_ending_in_allele_appends_each_alternative(read):
    vcf = write_vcf([("1_200_C_T", "C", "T,G", "GT", ["0/1", "0/2", "2/2", "1/1", "0/0"]), *BACKGROUND])
    X = read(vcf, "y.csv").X
    assert X["1_200_C_T_T"].tolist()[:4] == [1, 0, 0, 2]
    assert X["1_200_C_T_G"].tolist()[:4] == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("keys", "calls", "expected"),
    [
        ("GT:DS", ["1:1", "1/1:2", "0:0", "0/1:1"], [2, 2, 0, 1]),
        ("GT:DP:DS", ["|1:9:0.9", ".:9:0.5", "0|1:9:0.8", "./.:9:0.5"], [1.8, 1, 0.8, 0.5]),
        ("GT:DS", ["1:1.9", "0:0.1", "0/1:1", "0/0:0"], [1.9, 0.1, 1, 0]),
        ("DS", ["0.9", "0.1", "1.5", "0"], [0.9, 0.1, 1.5, 0]),
        ("GP", ["0.1,0.8,0.1", "1,0,0", "0,0.5,0.5", "0.25,0.75"], [1, 0, 1.5, 1.5]),
        ("GP", ["0,90,90", "3.0103,3.0103,90", "90,90,0", "90,0,90"], [0, 0.5, 2, 1]),
    ],
)
def test_read_vcf_dosages_uses_diploid_scale(keys, calls, expected, read):
    vcf = write_vcf([("rs1", "A", "G", keys, calls)])
    dataset = read(f"{vcf}::{keys[-2:]}", "y.csv", independent=True)
    np.testing.assert_allclose(dataset.X["rs1_G"][:4], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "missing_call", "calls"),
    [
        ("GT:DS", "./.:.,.", ["0/1:1,0", "0/2:0,1", "1/2:1,1"]),
        ("GT:DS", "./.", ["0/1:1,0", "0/2:0,1", "1/2:1,1"]),
        ("GT:DS", "0/1:1,.", ["0/1:1,0", "0/2:0,1", "1/2:1,1"]),
        ("GP", ".", ["0,1,0,0,0,0", "0,0,0,1,0,0", "0,0,0,0,1,0"]),
        ("GP", "0,0,0,0,0,0", ["0,1,0,0,0,0", "0,0,0,1,0,0", "0,0,0,0,1,0"]),
    ],
)
def test_read_vcf_multiallelic_missing_dosage_is_missing(keys, missing_call, calls, read):
    vcf = write_vcf([("rs1", "A", "G,T", keys, [missing_call, *calls])])
    dataset = read(f"{vcf}::{keys[-2:]}", "y.csv", missing="drop", independent=True)
    assert dataset.X.to_numpy().tolist() == [[1, 0], [0, 1], [1, 1]] * 6


def test_read_vcf_with_only_probabilities_returns_dosages(read):
    vcf = write_vcf([("rs1", "A", "G", "GP", ["0,0.5,0.5", "1,0,0"])])
    assert read(vcf, "y.csv", independent=True).X["rs1_G"].tolist() == [1.5, 0] * 12


@pytest.mark.parametrize("suffix", [".bgz", ".gz"])
def test_read_vcf_in_gzip_blocks_equals_plain_file(suffix, read):
    content = Path(write_vcf(BACKGROUND)).read_bytes()
    Path(f"a.vcf{suffix}").write_bytes(b"".join(map(gzip.compress, (content[:200], content[200:], b""))))
    pd.testing.assert_frame_equal(read(f"a.vcf{suffix}", "y.csv").X, read("a.vcf", "y.csv").X)


def fit_on_first_marker(dataset):
    y = dataset.X.iloc[:, 0] + OUTCOME / 100
    return hd.SavedModel.from_estimator(hd.SPLS(n_components=1, eta=0.9).fit(dataset.X, y), dataset)


@pytest.mark.parametrize(("marker", "ref", "alt"), [(".", "AT", "A"), ("rs7", "AT", "A"), (".", "C", "CAG")])
def test_predict_vcf_insertion_for_deletion_raises(marker, ref, alt, read):
    calls = format_calls(GENOTYPES[:, 0])
    model = fit_on_first_marker(read(write_vcf([(marker, ref, alt, "GT", calls), *BACKGROUND]), "y.csv"))
    assert len(model.predict("a.vcf")) == N_SAMPLES
    with pytest.raises(InputError, match="other alleles than training"):
        model.predict(write_vcf([(marker, alt, ref, "GT", calls), *BACKGROUND], "b.vcf"))


def test_predict_bed_named_indel_counting_other_allele_matches_original(read):
    markers = [f"rs{index}" for index in range(5)]
    write_bed(sid=markers, allele_1=["AT"] * 5, allele_2=["A"] * 5)
    write_bed(values=2 - GENOTYPES, name="b.bed", sid=markers, allele_1=["A"] * 5, allele_2=["AT"] * 5)
    model = fit_on_first_marker(read("a.bed", write_sheet("a.pheno", {"IID": IDS, "y": OUTCOME})))
    np.testing.assert_allclose(model.predict("b.bed"), model.predict("a.bed"))
