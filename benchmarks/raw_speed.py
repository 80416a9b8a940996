"""Time reading and transforming a large count table against read_csv, and measure the memory for a large .bed."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hdselect
from benchmarks.harness import SINGLE_THREAD_ENVIRONMENT, measure_seconds, print_header, print_row

_FIT_BED_SCRIPT = """
import resource, hdselect
data = hdselect.read("large.bed", "pheno.csv", outcome="y", covariates="age")
result = hdselect.analyse(data, hdselect.Marginal(), out="results")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, result.table.index[0])
"""


def time_counts(directory, n_samples=500, n_genes=60_000):
    """Print the CPU time of reading counts with genes in rows, a third of them expressed, as in human RNA-seq."""
    rng = np.random.default_rng(0)
    depths = rng.lognormal(0, 0.3, n_samples)
    counts = pd.DataFrame(
        rng.poisson(
            rng.lognormal(0, 3.5, (n_genes, 1)).clip(max=1e6) * depths * rng.gamma(8, 1 / 8, (n_genes, n_samples))
        ),
        pd.Index([f"ENSG{index:011}" for index in range(n_genes)], name="gene"),
        [f"S{index}" for index in range(n_samples)],
    )
    counts.to_csv(directory / "counts.csv")
    outcomes = {"unrelated": rng.normal(size=n_samples), "followed": depths + rng.normal(size=n_samples) / 3}
    pd.DataFrame(outcomes, counts.columns.rename("sample")).to_csv(directory / "samples.csv")
    print_header("Outcome and depth", "pandas.read_csv (s)", "Read and prepared (s)", "Ratio")
    pandas_seconds = measure_seconds(lambda: pd.read_csv(directory / "counts.csv"), 2)
    for outcome in outcomes:
        paths = directory / "counts.csv", directory / "samples.csv"
        hdselect_seconds = measure_seconds(
            lambda paths=paths, outcome=outcome: hdselect.read(*paths, outcome=outcome, prepare="counts"), 2
        )
        print_row(outcome, pandas_seconds, hdselect_seconds, hdselect_seconds / pandas_seconds)


def write_bed(directory, n_samples=2000, n_markers=500_000):
    """Write random PLINK genotypes, 1% of them missing, and an outcome that depends on the first marker only."""
    rng = np.random.default_rng(0)
    code_probabilities = np.array([0.09, 0.01, 0.42, 0.48])  # PLINK's codes: 2 copies, missing, 1 and 0.
    byte_pool = rng.choice(256, 2**16, p=np.einsum("i,j,k,l", *[code_probabilities] * 4).ravel()).astype(np.uint8)
    packed = byte_pool[rng.integers(2**16, size=n_markers * n_samples // 4, dtype=np.uint16)]
    (directory / "large.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    first_marker = np.array([2, 1, 1, 0])[(packed[: n_samples // 4, None] >> np.array([0, 2, 4, 6]) & 3).ravel()]
    (directory / "large.bim").write_text("".join(f"1\trs{j}\t0\t{400 * j + 1}\tA\tG\n" for j in range(n_markers)))
    (directory / "large.fam").write_text("".join(f"n{i} n{i} 0 0 0 -9\n" for i in range(n_samples)))
    table = {"IID": [f"n{i}" for i in range(n_samples)], "y": first_marker / 3 + rng.normal(size=n_samples)}
    pd.DataFrame(table | {"age": rng.normal(50, 10, n_samples)}).to_csv(directory / "pheno.csv", index=False)


def measure_bed(directory):
    """Print the peak memory and wall time of a marginal analysis of 500,000 markers, in a subprocess."""
    write_bed(directory)
    print_header("Peak memory (GB)", "Wall time (s)", "Best marker")
    start = time.perf_counter()
    command = [sys.executable, "-c", _FIT_BED_SCRIPT]
    process = subprocess.run(
        command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True, env=SINGLE_THREAD_ENVIRONMENT
    )
    memory, top_marker = process.stdout.split()
    print_row(float(memory), time.perf_counter() - start, top_marker)


def main():
    with tempfile.TemporaryDirectory() as directory:
        for section in time_counts, measure_bed:
            section(Path(directory))
            print()


if __name__ == "__main__":
    main()
