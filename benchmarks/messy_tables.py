"""Generators of clean tables, and of the same tables after shuffling, transposing and adding ID columns."""

import numpy as np
import pandas as pd

ID_STYLES = {
    "words": lambda rng, n: [f"S{number:03}" for number in range(n)],
    "a count": lambda rng, n: np.arange(1, n + 1),
    "from 101": lambda rng, n: np.arange(101, n + 101),
    "scattered": lambda rng, n: 2_000_000 + rng.choice(90_000, n, replace=False),
    "padded": lambda rng, n: [f"{number:04}" for number in range(1, n + 1)],
}
EXTRA_COLUMNS = {
    "run_order": lambda rng, n: rng.permutation(n) + 1,
    "patient_id": lambda rng, n: rng.permutation(n + 10)[:n] + 1,
    "No.": lambda rng, n: np.arange(1, n + 1),
    "tube": lambda rng, n: [f"T{number}" for number in rng.choice(10**6, n, replace=False)],
    "lab_id": lambda rng, n: rng.choice(10**6, n, replace=False),
}


def write_table(table, path, index):
    """Write `table` in the format that the suffix of `path` names."""
    if path.suffix == ".xlsx":
        table.to_excel(path, index=index)
    elif path.suffix == ".parquet":
        table.rename(columns=str).to_parquet(path, index=None if index else False)
    elif path.suffix == ".dta":
        table.rename(columns={"No.": "No"}).to_stata(path, write_index=index)
    elif path.suffix == ".rds":
        import rdata

        table = table if index else table.reset_index(drop=True)
        # rdata cannot write pandas' string arrays.
        table = table.astype(dict.fromkeys(table.select_dtypes("str"), object))
        rdata.write_rds(path, table.set_axis(table.index + 1))
    else:
        table.to_csv(
            path, index=index, **{".tsv": {"sep": "\t"}, ".txt": {"sep": ";", "decimal": ","}}.get(path.suffix, {})
        )


def write_perturbed_pair(seed, directory):
    """Write a feature table and a sample table, each possibly shuffled, transposed or given extra ID columns.

    Return their paths, and the clean joined table, whose y values are distinct.
    """
    rng = np.random.default_rng(seed)
    n_samples = rng.integers(15, 50)
    clean = pd.DataFrame(rng.normal(8, 1, (n_samples, rng.integers(3, 9))).round(2)).add_prefix("g")
    clean["y"] = rng.permutation(n_samples) / 4 + 0.1
    ids = ID_STYLES[rng.choice(list(ID_STYLES))](rng, n_samples)
    id_names = ["sample_id", "sample_id" if rng.random() < 0.6 else rng.choice(["Sample", "ID", "subject"])]
    # A column in both tables would be a join key, so each extra goes to one table unless it is a row order.
    table_indices = {name: rng.integers(6) for name in EXTRA_COLUMNS}
    paths = []
    for table_index, table in enumerate([clean.drop(columns="y"), clean[["y"]]]):
        table = table.copy()
        table.insert(0, id_names[table_index], ids)
        table = table.sample(frac=1, random_state=rng) if rng.random() < 0.75 else table
        table = table.reset_index(drop=True) if rng.random() < 0.5 else table
        if rng.random() < 0.25:
            paths.append(directory / f"{table_index}{rng.choice(['.csv', '.tsv', '.xlsx'])}")
            write_table(table.set_index(id_names[table_index]).rename_axis(None).T, paths[-1], index=True)
            continue
        for name, make_column in EXTRA_COLUMNS.items():
            if table_indices[name] == table_index or (table_indices[name] == 2 and name in ("run_order", "No.")):
                table.insert(rng.integers(3), name, make_column(rng, n_samples))
        paths.append(
            directory / f"{table_index}{rng.choice(['.csv', '.tsv', '.txt', '.xlsx', '.parquet', '.dta', '.rds'])}"
        )
        write_table(table, paths[-1], index=bool(rng.random() < 0.5))
    return paths, clean


def matches_clean_table(dataset, clean):
    """Return whether `dataset` has the values of `clean`, in any row order."""
    actual = dataset.X.assign(y=dataset.y).sort_values("y")
    has_same_shape = actual.columns.tolist() == clean.columns.tolist() and len(actual) == len(clean)
    return has_same_shape and np.allclose(actual, clean.sort_values("y"))


FEATURE_GENERATORS = {
    "normal": lambda rng, shape: rng.normal(size=shape).round(rng.integers(1, 5)),
    "genotypes": lambda rng, shape: rng.binomial(2, rng.uniform(0.02, 0.5, shape[1]), shape),
    "mutations": lambda rng, shape: rng.binomial(1, 0.08, shape),
    "scores": lambda rng, shape: rng.integers(1, rng.choice([5, 6, 8, 10, 11]), shape),
    "counts": lambda rng, shape: rng.negative_binomial(2, 2 / (2 + rng.lognormal(4, 2, shape[1])), shape),
    "sparse counts": lambda rng, shape: rng.negative_binomial(
        0.15, 0.15 / (0.15 + rng.lognormal(0, 2, shape[1])), shape
    ),
    "heavy tails": lambda rng, shape: (10 * rng.standard_t(1.5, shape)).round(rng.integers(3)),
    "skewed": lambda rng, shape: rng.lognormal(2, 1.5, shape).round(rng.integers(3)),
    "percentages": lambda rng, shape: (100 * rng.beta(0.5, 0.5, shape)).round(),
}
COVARIATE_GENERATORS = {
    "age": lambda rng, n: rng.normal(rng.uniform(30, 75), 12, n).clip(1, 104).round(),
    "sex": lambda rng, n: rng.integers(1, 3, n),
    "children": lambda rng, n: rng.poisson(1.8, n),
    "admissions": lambda rng, n: rng.negative_binomial(1, 0.45, n),
    "education": lambda rng, n: rng.integers(8, 21, n),
    "change": lambda rng, n: rng.normal(2, 5, n).round(),
    "crp": lambda rng, n: rng.lognormal(1, 1.3, n).round(1),
}
OUTCOME_GENERATORS = {
    "normal": lambda rng, n: rng.normal(size=n).round(2),
    "binary": lambda rng, n: rng.permutation(n) % 2,
    "mmse": lambda rng, n: (30 - rng.gamma(2, 3, n)).clip(0).round(),
    "cost": lambda rng, n: rng.lognormal(4, 1.5, n).round(),
    "heavy tails": lambda rng, n: (20 * rng.standard_t(2, n)).round(),
}


def make_clean_table(seed):
    """Return a random table without defects, and the names of its covariates."""
    rng = np.random.default_rng(seed)
    n_samples = rng.integers(25, 200)
    n_features = rng.choice([8, 30, 100, 400])
    table = pd.DataFrame(
        FEATURE_GENERATORS[rng.choice(list(FEATURE_GENERATORS))](rng, (n_samples, n_features))
    ).add_prefix("v")
    covariates = rng.choice(list(COVARIATE_GENERATORS), rng.integers(4), replace=False).tolist()
    table = table.assign(**{name: COVARIATE_GENERATORS[name](rng, n_samples) for name in covariates})
    table["y"] = OUTCOME_GENERATORS[rng.choice(list(OUTCOME_GENERATORS))](rng, n_samples)
    id_format = rng.choice(["S{0:03}", "sub-{0:04}", "plate{1}_{0}", "{0}"])
    return table.set_axis(
        pd.Index([id_format.format(row + 1, row // 8) for row in range(n_samples)], name="sample")
    ), covariates
