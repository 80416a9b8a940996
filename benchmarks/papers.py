"""The tables of "Reproducing the papers". Arguments: some of the sections, then `--methods` and some methods."""

import argparse
import warnings
from functools import cache

import pandas as pd

from benchmarks.harness import SHARED, print_header, print_row
from benchmarks.selection_designs import load_glioblastoma, load_ovarian
from hdselect import datasets, studies
from hdselect.data.loader import load_dataset
from hdselect.data.options import DatasetOptions
from hdselect.report.study import format_study_table, format_with_errors
from hdselect.studies.hilasso_paper import DEFAULT_METHODS, RESAMPLING_METHODS

SMALL_DESIGNS = ("I", "II", "III", "IV")
SLOW_METHODS = ("precision-lasso", "random-lasso-benchmark", "elastic-net-1se")


@cache
def load_cohorts():
    """Return (X, survival times) of each TCGA cohort, by name."""
    directory = SHARED / "data/tcga_brca"
    clinical = [directory / "data_clinical_patient.txt"]
    breast = load_dataset(
        DatasetOptions(
            data=directory / "data_rppa.txt.gz",
            outcome=["OS_MONTHS"],
            samples=clinical,
            id_length=12,
            kind="continuous",
        )
    )
    return {"tcga_gbm": load_glioblastoma(), "tcga_ov": load_ovarian(), "tcga_brca": (breast.X, breast.y)}


def print_table(table):
    table = table.reset_index().fillna("not run")
    print_header(*table)
    for row in table.itertuples(index=False):
        print_row(*row)
    print()


def report_block_designs(designs, methods, **params):
    """Print the F1 of `methods` on each block design. `SLOW_METHODS` run on `SMALL_DESIGNS` only."""
    columns = {}
    for design in designs:
        feasible_methods = [name for name in methods if design in SMALL_DESIGNS or name not in SLOW_METHODS]
        if feasible_methods:
            table = studies.blocks([design], methods=feasible_methods, n_jobs=1, **params).table
            columns[design] = format_with_errors(table, "f1").droplevel(0)
    print_table(pd.concat(columns, axis=1))


def report_semi_real(methods):
    """Print the F1 and selection size of `methods` for outcomes simulated on each cohort's X."""
    columns = {}
    for name, cohort in load_cohorts().items():
        study = studies.semi_real(*cohort, methods=methods, n_jobs=1)
        print(name, study.notes[0], "\n")
        columns[name] = format_with_errors(study.table, "f1") + study.table["selected"].map(" ({:.0f})".format)
    print_table(pd.concat(columns, axis=1))


def report_robustness(methods):
    """Print the Kuncheva index of the resampling methods among `methods`, for each cohort."""
    columns = {}
    resampling_methods = [name for name in methods if name in RESAMPLING_METHODS]
    for name, cohort in load_cohorts().items():
        study = studies.robustness(
            datasets.make_semi_real(*cohort, random_state=0), methods=resampling_methods, n_jobs=1
        )
        columns[name] = format_with_errors(study.table, "kuncheva")
    print_table(pd.concat(columns, axis=1))


def report_spls(_):
    """Print the simulation results of the all-possible SPLS paper."""
    for study in studies.spls_table(), studies.spls_seeds():
        print(study.notes[0], "\n")
        print_table(format_study_table(study).head(5))
    print_table(format_with_errors(studies.spls_figure().table, "percent_chosen").unstack()[[0.1, 0.5, 0.9]])


SECTIONS = {
    "blocks": lambda methods: report_block_designs(datasets.BLOCK_DESIGNS, methods),
    "positive": lambda methods: report_block_designs(("I", "III"), methods, positive_effects=True),
    "semi-real": report_semi_real,
    "robustness": report_robustness,
    "q-and-l": lambda _: print_table(format_with_errors(studies.q_and_l(n_jobs=1).table, "f1").unstack()),
    "spls": report_spls,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--methods", nargs="+", default=DEFAULT_METHODS)
    arguments = parser.parse_args()
    warnings.simplefilter("once")
    for name in arguments.sections or SECTIONS:
        print(f"### {name}\n")
        SECTIONS[name](arguments.methods)


if __name__ == "__main__":
    main()
