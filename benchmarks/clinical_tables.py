"""Measure how often `read` rejects or alters clinical tables that have no defect."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import hdselect
from benchmarks.harness import print_header, print_row
from hdselect.data.dataset import decode_categories
from hdselect.errors import InputError
from hdselect.io.cells import format_cell

EVALUATION_SEEDS = range(600_000, 601_000)


def _make_normal_sampler(mean, std, decimals=0, low=-np.inf, high=np.inf):
    return lambda rng, n: rng.normal(mean, std, n).clip(low, high).round(decimals)


def _make_lognormal_sampler(median, sigma, decimals=0):
    return lambda rng, n: rng.lognormal(np.log(median), sigma, n).round(decimals)


def _make_count_sampler(mean, dispersion=1.0, high=np.inf):
    return lambda rng, n: np.minimum(rng.negative_binomial(dispersion, dispersion / (dispersion + mean), n), high)


def _make_uniform_sampler(low, high, step=1):
    return lambda rng, n: low + step * rng.integers(0, (high - low) // step + 1, n)


def _make_choice_sampler(values, weights=None):
    probabilities = None if weights is None else np.divide(weights, sum(weights))
    return lambda rng, n: rng.choice(values, n, p=probabilities)


def _make_zero_inflated_sampler(zero_fraction, generate):
    return lambda rng, n: np.where(rng.random(n) < zero_fraction, 0, generate(rng, n))


def _make_below_ceiling_sampler(ceiling, mean_deficit):
    return lambda rng, n: (ceiling - rng.gamma(1.2, mean_deficit / 1.2, n)).clip(0).round()


CLINICAL_COLUMNS = {
    # Demographics and vital signs.
    "age": _make_normal_sampler(62, 14, low=18, high=99),
    "age_of_patient": _make_uniform_sampler(40, 79),
    "patient_age": _make_normal_sampler(55, 12, low=18),
    "Age at diagnosis": _make_normal_sampler(58, 11, 1, low=18),
    "gestational_age": _make_normal_sampler(38.5, 2, high=42),
    "child_age": _make_uniform_sampler(0, 17),
    "sex": _make_choice_sampler(["F", "M"]),
    "male": _make_choice_sampler([0, 1]),
    "ethnicity": _make_choice_sampler(["White", "Black", "Asian", "Other"], [6, 2, 1, 1]),
    "country": _make_choice_sampler(["DE", "FR", "NO", "US"]),
    "education_years": _make_uniform_sampler(6, 20),
    "birth_year": _make_uniform_sampler(1935, 2000),
    "year_of_diagnosis": _make_uniform_sampler(1995, 2020),
    "height_cm": _make_normal_sampler(170, 10),
    "weight_kg": _make_normal_sampler(78, 15, 1, low=38),
    "weight_of_subject": _make_normal_sampler(78, 15, low=38),
    "birth_weight": _make_normal_sampler(3400, 520, low=600),
    "weight_change": _make_normal_sampler(-1, 4),
    "BMI": _make_normal_sampler(27, 5, 1, low=15),
    "SBP": _make_normal_sampler(132, 18),
    "DBP": _make_normal_sampler(80, 10),
    "heart_rate": _make_normal_sampler(74, 12),
    "temperature_f": _make_normal_sampler(98.6, 0.6, 1),
    "SpO2": _make_below_ceiling_sampler(99, 2.5),
    "family_size": _make_count_sampler(3, 20),
    "family": _make_uniform_sampler(1, 7),
    "household": _make_uniform_sampler(1, 6),
    "family_history": _make_choice_sampler([0, 1], [4, 1]),
    "twin": _make_choice_sampler([0, 1], [9, 1]),
    "parity": _make_count_sampler(1.6, 4),
    "litter_size": _make_normal_sampler(8, 2, low=2),
    # Scores and grades.
    "gleason": _make_choice_sampler([6, 7, 8, 9], [45, 25, 10, 15]),
    "gleason_sum": _make_choice_sampler([6, 7, 8, 9, 10], [30, 45, 10, 13, 2]),
    "nottingham_score": _make_uniform_sampler(3, 9),
    "apgar_5min": _make_choice_sampler([5, 6, 7, 8, 9], [1, 2, 6, 20, 70]),
    "pain_score": _make_uniform_sampler(0, 10),
    "hedonic_rating": _make_choice_sampler(range(1, 10), [1, 1, 2, 3, 5, 8, 10, 8, 4]),
    "likert_item": _make_uniform_sampler(1, 7),
    "ecog": _make_choice_sampler([0, 1, 2, 3], [5, 4, 2, 1]),
    "karnofsky": _make_uniform_sampler(50, 100, 10),
    "nyha_class": _make_uniform_sampler(1, 4),
    "grade": _make_uniform_sampler(1, 3),
    "stage": _make_choice_sampler(["1", "2", "3", "3a", "4"], [3, 2, 3, 1, 3]),
    "figo_stage": _make_choice_sampler(["IA", "IB", "II", "IIIC", "IV"]),
    "t_stage": _make_choice_sampler(["1", "1c", "2", "2a", "2b", "3", "4"], [4, 1, 5, 1, 1, 4, 2]),
    "heart_block": _make_uniform_sampler(0, 3),
    "nerve_block": _make_choice_sampler([0, 1]),
    "block_design": _make_normal_sampler(10, 3, low=1, high=19),
    "mmse": _make_below_ceiling_sampler(30, 4),
    "gcs": _make_below_ceiling_sampler(15, 1.5),
    "barthel_index": _make_uniform_sampler(0, 100, 5),
    "nihss": _make_count_sampler(6, 1.5, 42),
    "sofa": _make_count_sampler(4, 3, 24),
    "charlson": _make_count_sampler(1.8, 1.5),
    "phq9_total": _make_count_sampler(6, 2, 27),
    "total_score": _make_normal_sampler(70, 18, low=0, high=99),
    "percentile": _make_uniform_sampler(1, 99),
    "recurrence_score": _make_count_sampler(20, 3, 100),
    "rass": _make_choice_sampler(range(-5, 3), [1, 1, 2, 3, 5, 12, 2, 1]),
    "response_change": _make_choice_sampler([-1, 0, 1]),
    "cdr": _make_choice_sampler([0, 0.5, 1, 2], [5, 4, 2, 1]),
    "t_score": _make_normal_sampler(-1, 1.2, 1),
    "class_rank": _make_uniform_sampler(1, 60),
    "birth_order": _make_choice_sampler([1, 2, 3, 4], [5, 4, 2, 1]),
    # Counts.
    "positive_nodes": _make_count_sampler(1.5, 0.5),
    "nodes_examined": _make_count_sampler(14, 5),
    "admissions": _make_count_sampler(0.8, 0.8),
    "falls": _make_count_sampler(0.5, 0.5),
    "medications": _make_count_sampler(4, 4),
    "n_sites": _make_uniform_sampler(1, 5),
    "visits_per_patient": _make_count_sampler(5, 4),
    "patients_per_nurse": _make_uniform_sampler(2, 9),
    "cigarettes_per_day": _make_zero_inflated_sampler(0.7, _make_choice_sampler([5, 10, 15, 20, 30, 40])),
    "pack_years": _make_zero_inflated_sampler(0.5, _make_lognormal_sampler(20, 0.7)),
    "mutation_count": _make_count_sampler(60, 0.9),
    "cd4_count": _make_normal_sampler(520, 210, low=5),
    "steps": _make_lognormal_sampler(6500, 0.5),
    "number": _make_count_sampler(2, 2),
    "days_in_hospital": _make_count_sampler(6, 2),
    "icu_days": _make_zero_inflated_sampler(0.6, _make_count_sampler(4, 1)),
    # Laboratory values.
    "platelets": _make_normal_sampler(260, 75, low=20),
    "platelet_count": _make_normal_sampler(260_000, 70_000, low=20_000),
    "wbc": _make_lognormal_sampler(7, 0.35, 1),
    "hemoglobin": _make_normal_sampler(13.4, 1.7, 1),
    "glucose": _make_lognormal_sampler(100, 0.22),
    "urine_glucose": _make_zero_inflated_sampler(0.8, _make_choice_sampler([50, 100, 250, 500])),
    "creatinine": _make_lognormal_sampler(0.95, 0.3, 2),
    "albumin": _make_normal_sampler(41, 4),
    "sodium": _make_normal_sampler(139, 3),
    "chloride": _make_normal_sampler(102, 3),
    "total_cholesterol": _make_normal_sampler(200, 38),
    "total_protein": _make_normal_sampler(7, 0.5, 1),
    "uric_acid": _make_normal_sampler(330, 80),
    "lipid": _make_normal_sampler(5.2, 1, 1),
    "crp": _make_lognormal_sampler(3, 1.3, 1),
    "ferritin": _make_lognormal_sampler(120, 1),
    "psa": _make_lognormal_sampler(7, 1, 1),
    "ALT": _make_lognormal_sampler(25, 0.6),
    "viral_load": _make_lognormal_sampler(30_000, 2),
    "base_excess": _make_normal_sampler(-1, 3),
    "er_percent": _make_zero_inflated_sampler(0.18, _make_choice_sampler([70, 80, 90, 95, 99, 100])),
    "ki67": _make_uniform_sampler(1, 90),
    "tumor_purity": _make_normal_sampler(0.7, 0.15, 2, 0.1, 1),
    # Volumes, doses and prices.
    "hippocampus_volume": _make_normal_sampler(3600, 450),
    "ventricle_volume": _make_normal_sampler(40_000, 2500),
    "intracranial_volume": _make_normal_sampler(1_500_000, 150_000),
    "tumor_volume": _make_lognormal_sampler(15, 1, 1),
    "blood_loss_ml": _make_zero_inflated_sampler(0.1, _make_uniform_sampler(50, 900, 50)),
    "ejection_fraction": _make_normal_sampler(55, 10, low=10, high=80),
    "radiation_dose": _make_zero_inflated_sampler(0.15, _make_normal_sampler(60, 4, 1)),
    "dose_mg": _make_choice_sampler([0, 10, 20, 40, 80]),
    "income": _make_uniform_sampler(33_000, 49_000),
    "salary": _make_lognormal_sampler(42_000, 0.4),
    "cost_per_patient": _make_uniform_sampler(2000, 6900, 100),
    "total_cost": _make_lognormal_sampler(9000, 0.9, 2),
    "price": _make_choice_sampler([9.99, 14.99, 19.99, 29.99, 49.99, 99.99], [5, 5, 5, 3, 2, 1]),
    "copay": _make_choice_sampler([0, 10, 25, 49, 99], [3, 4, 4, 2, 1]),
    "amount_paid": _make_lognormal_sampler(300, 1),
    # Times, and names with "status", "id" or "patient".
    "reaction_time": _make_normal_sampler(500, 55),
    "prothrombin_time": _make_normal_sampler(12.5, 1.2, 1),
    "operation_time": _make_lognormal_sampler(140, 0.35),
    "sleep_duration": _make_normal_sampler(7, 1, 1),
    "days_to_birth": _make_normal_sampler(-22_000, 4000),
    "start_weight": _make_normal_sampler(85, 14, 1),
    "status": _make_choice_sampler([0, 1]),
    "smoking_status": _make_choice_sampler(["never", "former", "current"]),
    "er_status": _make_choice_sampler(["positive", "negative"]),
    "performance_status": _make_choice_sampler([0, 1, 2]),
    "patient": _make_choice_sampler([0, 1]),
    "inpatient": _make_choice_sampler(["yes", "no"]),
    "patient_satisfaction": _make_uniform_sampler(1, 10),
    "age_of_donor": _make_uniform_sampler(18, 70),
    "donor": _make_choice_sampler(["living", "deceased"]),
    "COVID": _make_choice_sampler([0, 1]),
    "longCOVID": _make_choice_sampler([0, 1], [4, 1]),
    "steroid": _make_choice_sampler([0, 1]),
    "lumen_ID": _make_normal_sampler(3.1, 0.5, 2),
    "site": _make_uniform_sampler(1, 5),
}
GENE_SYMBOLS = [
    *("PID", "RID", "FID", "RAT", "SID", "BID", "MID1", "ID1", "ID2", "MARCH1", "SEPT2", "DEC1", "OCT4", "MAX", "MIN"),
    *("SET", "CAT", "REST", "IMPACT", "CLOCK", "RANK", "MRN", "SDS", "PAIR", "TP53", "ERBB2", "ESR1", "MYC", "KRAS"),
    *("EGFR", "BRCA1", "PTEN", "AGER", "BMI1", "CD4", "IL6", "TNF", "APOE", "GAPDH", "XIST"),
]
_ID_COLUMNS = [
    ("sample", lambda rng, n: [f"S{number:03}" for number in range(n)]),
    ("patient_id", lambda rng, n: 1001 + np.arange(n)),
    ("ID", lambda rng, n: rng.choice(10**6, n, replace=False)),
    ("subject", lambda rng, n: [f"{1 + number % 4:02}-{number:03}" for number in range(n)]),
]
_MAX_CLASS_CODES = 10


def make_clinical_table(seed):
    """Return a table of independent samples without defects, the options that read it, and its ID column or None."""
    rng = np.random.default_rng(seed)
    n_samples = int(rng.choice([30, 50, 80, 150, 300]))
    names = rng.choice(list(CLINICAL_COLUMNS), rng.integers(8, 41), replace=False).tolist()
    table = pd.DataFrame({name: CLINICAL_COLUMNS[name](rng, n_samples) for name in names})
    table = table.loc[:, table.nunique() > 1]
    outcome, *covariates = rng.choice(table.columns, rng.integers(1, 5), replace=False).tolist()
    if rng.random() < 0.5 or table[outcome].dtype.kind not in "if" or table[outcome].nunique() == 2:
        outcome = "y"
        table["y"] = rng.permutation(n_samples) % 2 if rng.random() < 0.5 else rng.normal(size=n_samples).round(2)
    options = {"outcome": outcome, "covariates": covariates}
    if outcome != "y" and table[outcome].nunique() <= _MAX_CLASS_CODES:
        options["kind"] = "ordinal"  # The manual requires it for an outcome of a few integers.
    if rng.random() < 0.5:
        for symbol in rng.choice(GENE_SYMBOLS, rng.integers(5, len(GENE_SYMBOLS)), replace=False).tolist():
            table[symbol] = rng.normal(rng.uniform(4, 11), 1, n_samples).round(rng.integers(1, 4))
    if rng.random() < 0.3:
        for name in table.select_dtypes("number").columns.difference([outcome, *covariates]):
            if table[name].nunique() > 2:
                table[name] = table[name].mask(rng.random(n_samples) < rng.choice([0, 0.03, 0.15]))
    id_name = None
    if rng.random() < 0.85:
        id_name, generate_ids = _ID_COLUMNS[rng.integers(len(_ID_COLUMNS))]
        table.insert(rng.choice([0, 0, 0, 1]), id_name, generate_ids(rng, n_samples))
    return table, options, id_name


def find_losses(dataset, table, outcome):
    """Return a description of each sample, column or value of `table` that `dataset` lacks, and of any grouping."""
    if dataset.n_samples != len(table):
        return [f"{len(table) - dataset.n_samples} samples"]
    losses = [] if dataset.groups is None else ["independence"]
    actual = decode_categories(dataset, dataset.X.columns).assign(**{outcome: dataset.y})
    for name, expected in table.items():
        is_observed = expected.notna().to_numpy()
        if name not in actual:
            losses.append(f"column {name}")
        elif (actual[name].map(format_cell).to_numpy() != expected.map(format_cell).to_numpy())[is_observed].any():
            losses.append(f"values of {name}")
    return losses


def check_clinical_table(seed, directory):
    """Read the table of `seed` from a CSV file. Return "unchanged", "stopped" or "lossy", with the details."""
    table, options, id_name = make_clinical_table(seed)
    path = directory / "data.csv"
    table.to_csv(path, index=False, float_format="%.10g")
    try:
        dataset = hdselect.read(path, **options)
    except InputError as error:
        return "stopped", str(error)
    losses = find_losses(dataset, table.drop(columns=id_name or []), options["outcome"])
    return "lossy" if losses else "unchanged", ", ".join(losses)


def main():
    with tempfile.TemporaryDirectory() as directory:
        results = {seed: check_clinical_table(seed, Path(directory)) for seed in EVALUATION_SEEDS}
    status_counts = Counter(status for status, _ in results.values())
    print_header("Tables", "Unchanged", "Stopped", "Lost a column, sample or value, or were grouped")
    print_row(len(results), status_counts["unchanged"], status_counts["stopped"], status_counts["lossy"])
    for seed, (status, details) in results.items():
        if details:
            print(f"\nSeed {seed}, {status}: {details}")


if __name__ == "__main__":
    main()
