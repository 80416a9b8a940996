"""Record the outputs of every command and estimator on real data, and compare a later version of the code with them.

    python -m benchmarks.recorded_outputs record DIRECTORY [CASE ...]
    python -m benchmarks.recorded_outputs compare DIRECTORY [CASE ...]

CASE is a name or a pattern such as 'spls-*'. Only public names are used, so a recording survives any refactoring.
Numbers are compared exactly, which needs the same kind of processor and the same library versions.
"""

import argparse
import contextlib
import dataclasses
import difflib
import hashlib
import io
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial
from html import escape
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

import hdselect
from benchmarks.harness import SHARED
from hdselect import baselines
from hdselect.cli import main as run_command_line

DATA_DIRECTORY = SHARED / "data"
MAX_DIFF_LINES = 6
MAX_DIFF_WIDTH = 160
NUMBER_PATTERN = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)")
# Keys of run.json and model.npz whose values change with the installation or the clock.
VOLATILE_KEYS = {"versions", "hdselect_version", "fingerprint", "seconds"}

SURVIVAL = "survival.csv --outcome t.death --event death"
BREAST = "breast.csv --samples breast_samples.csv"
CERVICAL = "counts.csv --samples cervical_samples.csv --outcome status --prepare counts"
COMPARE_SIZES = "--subsamples 2 --plantings 2 --shuffles 2"

# The commands of a case run in order. `--out` is added: the first command writes to step1, the second to step2.
COMMAND_CASES = {
    "demo": ["demo --cv 0"],
    "analyse-continuous": [
        "analyse eye.csv --outcome y --cv 3 --top 5",
        "predict step1 eye_new.csv --model full",
        "validate step1 eye_new.csv",
    ],
    "analyse-binary": [
        f"analyse {BREAST} --outcome er --exclude grade,node,size,t.dmfs,e.dmfs,cohort --covariates age --cv 2",
        "predict step1 breast_new.csv --samples breast_samples.csv",
        "validate step1 breast_new.csv --samples breast_samples.csv",
    ],
    "analyse-multiclass": [
        "analyse subtype.csv --outcome y --cv 2",
        "predict step1 subtype_new.csv",
        "validate step1 subtype_new.csv",
    ],
    "analyse-survival": [
        f"analyse {SURVIVAL} --covariates debulk,group --categorical group --cv 2",
        "predict step1 survival_new.csv --times 365,1000",
        "validate step1 survival_new.csv",
    ],
    "analyse-ordinal": ["analyse grade.csv --outcome grade --kind ordinal --cv 0 --no-rankings"],
    "analyse-hold-out": ["analyse age.csv --outcome y --hold-out study --no-rankings --panel 3"],
    "analyse-no-signal": ["analyse shuffled.csv --outcome y --cv 2"],
    "analyse-categories": ["analyse trial.csv --outcome cd420 --categorical arms,strat --weights weight --cv 2"],
    "analyse-outliers": ["analyse outliers.csv --outcome y --cv 0 --no-rankings"],
    "analyse-counts": [f"analyse {CERVICAL} --groups patient --cv 2 --no-rankings", "predict step1 counts.csv"],
    "analyse-microbiome": [
        "analyse otus.csv --outcome dx --where dx=cancer,normal --prepare microbiome --cv 0 --no-rankings",
        "predict step1 otus.csv",
    ],
    "analyse-intensities": [
        "analyse intensities.csv --samples ubiquitin_samples.csv --outcome chain --prepare intensities --cv 0",
        "predict step1 intensities.csv",
    ],
    "analyse-spectra": [
        "analyse spectra.csv --outcome y --prepare spectra --cv 0 --no-rankings",
        "validate step1 spectra_new.csv",
    ],
    "analyse-genotypes": [
        "analyse chr1.bed --samples pheno.txt --outcome FT10 --cv 0 --no-rankings",
        "predict step1 chr1.raw",
    ],
    "hilasso-continuous": ["hilasso eye.csv --outcome y -L 10 --cv 2 --top 5", "predict step1 eye_new.csv"],
    "hilasso-binomial": ["hilasso eye.csv --outcome y -L 10 --test binomial --no-inclusion"],
    "hilasso-log2": [
        "hilasso counts.csv --samples cervical_samples.csv --outcome status --groups patient --prepare log2 -L 5"
    ],
    "hilasso-survival": [f"hilasso {SURVIVAL} --covariates debulk --exclude group -L 5 --cv 2 --no-inclusion"],
    "hilasso-weights": ["hilasso trial.csv --outcome cd420 --categorical arms --weights weight -L 5 --no-inclusion"],
    "hilasso-no-signal": ["hilasso shuffled.csv --outcome y -L 10"],
    "spikeslab-continuous": ["spikeslab age.csv --outcome y --covariates study --cv 2"],
    "spikeslab-binary": [f"spikeslab {CERVICAL} --groups patient"],
    "spikeslab-multiclass": ["spikeslab subtype.csv --outcome y --top 3"],
    "spikeslab-survival": [f"spikeslab {SURVIVAL} --exclude group --cv 2"],
    "spikeslab-no-signal": ["spikeslab shuffled.csv --outcome y --prepare none"],
    "spls-continuous": [
        "spls eye.csv --outcome y --cv 2 --cut-points 90,95 --seed-experiment 3 --bootstrap 20 --max-components 4",
        "predict step1 eye_new.csv",
    ],
    "spls-cohorts": [
        "spls age.csv --outcome y --by study --ceiling 101 --log lh_cuneus_thickness --drop-influential "
        "--max-components 3 --labels labels.csv",
        "predict step1 age.csv",
    ],
    "spls-covariates": ["spls age.csv --outcome y --covariates study --rank-covariates --max-components 3"],
    "spls-binary": [f"spls {CERVICAL} --groups patient --max-components 3"],
    "spls-multiclass": ["spls subtype.csv --outcome y --max-components 3 --folds 3 --cv 2"],
    "spls-several": ["spls eye.csv --outcome y,x0 --max-components 3 --folds 5", "predict step1 eye_new.csv"],
    "spls-spectra": ["spls spectra.csv --outcome y --prepare spectra --steps snv,d1:7 --max-components 4"],
    "spls-no-signal": ["spls shuffled.csv --outcome y --max-components 3"],
    "compare-continuous": [f"compare eye.csv --outcome y --methods spikeslab,lasso,relaxed-lasso {COMPARE_SIZES}"],
    "compare-binary": [f"compare {CERVICAL} --groups patient --methods lasso,lasso-1se {COMPARE_SIZES}"],
    "study-blocks": ["study blocks --designs I --methods lasso,hilasso-binomial --repetitions 2"],
    "study-semi-real": [
        "study semi-real survival.csv --outcome t.death --exclude death,group,debulk --signals 4 --methods lasso "
        "--repetitions 2"
    ],
    "study-robustness": ["study robustness --design I --methods lasso --repetitions 2"],
    "study-spls": [f"study {name} --repetitions 3" for name in ("spls-table", "spls-figure", "spls-seeds")],
}
# Only these cases render their figures to SVG. The others record the plotted values, which is faster.
RENDERED_CASES = {"demo"}

ESTIMATOR_CLASSES = [
    *(getattr(hdselect, name) for name in ("Marginal", "Panel", "HiLasso", "SpikeSlab")),
    *(getattr(hdselect, name) for name in ("AllPossibleSPLS", "SPLSCV", "SPLS", "SPLSClassifier")),
    *(getattr(baselines, name) for name in baselines.__all__),
]
# Each estimator gets those of these parameters that it has.
ESTIMATOR_PARAMETERS = {"random_state": 0, "n_jobs": 1, "L": 5, "max_components": 3}


def read_table(relative_path, **options):
    return pd.read_csv(DATA_DIRECTORY / relative_path, **options)


def read_study(name, n_features):
    """Return the first `n_features` columns of a study, and its outcome as the column `y`."""
    with np.load(DATA_DIRECTORY / "studies" / f"{name}.npz") as study:
        table = pd.DataFrame(study["X"][:, :n_features].astype(float)).add_prefix("x").round(4)
        return table.assign(y=study["y"])


def build_input_tables():
    """Return subsets of the real data sets, by file name without the extension."""
    eye = read_study("eye", 40)
    subtype = read_study("subtype", 20)
    breast = read_table("cohorts/breast3_all.csv.gz").iloc[:, :26]
    breast_samples = read_table("cohorts/breast3_samples.csv.gz")
    is_nki = breast["sample"].isin(breast_samples.query("cohort == 'nki'")["sample"])
    survival = read_table("cohorts/ovarian4_death.csv.gz").iloc[:, :24]
    age = read_table("cohorts/abide_age.csv.gz").iloc[:, :18]
    trial = read_table("designs/actg175.csv.gz").iloc[::12]
    otus = read_table("raw/colorectal/otus.shared", sep="\t", index_col="Group").filter(like="Otu0").iloc[::3, :50]
    diagnoses = read_table("raw/colorectal/metadata.tsv", sep="\t", index_col="sample")["dx"]
    outliers = eye.copy()
    outliers.loc[3, "x1"] *= 1000
    outliers.loc[5, "x2"] = np.nan
    outliers.loc[7, "y"] *= 100
    return {
        "eye": eye.iloc[:80],
        "eye_new": eye.iloc[80:],
        "shuffled": eye.assign(y=np.random.default_rng(0).permutation(eye["y"])),
        "outliers": outliers,
        "subtype": subtype.iloc[::2],
        "subtype_new": subtype.iloc[1::2],
        "breast": breast[~is_nki].iloc[::4],
        "breast_new": breast[~is_nki].iloc[1::4],
        "breast_samples": breast_samples,
        "grade": breast[is_nki].merge(breast_samples[["sample", "grade"]]).iloc[::2],
        "survival": survival.iloc[::2],
        "survival_new": survival.iloc[1::4],
        "age": age[age["study"].isin(["CALTECH", "PITT", "TRINITY"])],
        "labels": pd.DataFrame({"variable": age.columns[2:4], "label": ["expected", "unexpected"]}),
        "trial": trial[["cd420", "cd40", "cd80", "age", "wtkg", "arms", "strat"]].assign(weight=1 + trial["race"]),
        "counts": read_table("raw/cervical/cervical.txt", sep="\t", index_col=0).iloc[:60].reset_index(names="gene"),
        "cervical_samples": read_table("raw/cervical/samples.csv"),
        "otus": otus.join(diagnoses).reset_index(names="sample"),
        "intensities": np.exp2(read_table("raw/ubiquitin/log2.csv", index_col=0).iloc[:150]).round().reset_index(),
        "ubiquitin_samples": read_table("raw/ubiquitin/samples.csv"),
        "spectra": read_table("raw/spectra/tecator_fat_train.csv").iloc[::2, ::2],
        "spectra_new": read_table("raw/spectra/tecator_fat_test.csv").iloc[:, ::2],
    }


def write_inputs(directory):
    for name, table in build_input_tables().items():
        table.to_csv(directory / f"{name}.csv", index=False)
    shutil.copytree(DATA_DIRECTORY / "raw" / "arabidopsis", directory, dirs_exist_ok=True)


def get_documented_attributes(estimator):
    """Return the fitted attributes that the docstrings of the estimator's classes name."""
    docstrings = " ".join(ancestor.__doc__ or "" for ancestor in type(estimator).__mro__)
    names = {"coef_", "intercept_", "selected_", *re.findall(r"\b[a-z]\w*_\b", docstrings)}
    return {name: getattr(estimator, name) for name in sorted(names) if hasattr(estimator, name)}


def flatten_value(value, path=""):
    """Yield a `path = value` line for each scalar or row of scalars in `value`, at full precision."""
    match value:
        case BaseEstimator():
            yield from flatten_value(get_documented_attributes(value), path)
        case pd.DataFrame() | pd.Series():
            yield from (f"{path}: {line}" for line in value.to_csv().splitlines())
        case np.ndarray() | np.generic():
            yield from flatten_value(value.tolist(), f"{path}<{value.dtype.kind}>")
        case Mapping() if value:
            for key, item in value.items():
                if key not in VOLATILE_KEYS:
                    yield from flatten_value(item, f"{path}.{key}")
        case list() | tuple() if all(isinstance(item, str | int | float | None) for item in value):
            yield f"{path} = {list(value)!r}"
        case list() | tuple():
            for index, item in enumerate(value):
                yield from flatten_value(item, f"{path}[{index}]")
        case str() | int() | float() | Mapping() | None:
            yield f"{path} = {value!r}"
        case _ if dataclasses.is_dataclass(value):  # By position, because the fields' names may be internal.
            yield from flatten_value([getattr(value, field.name) for field in dataclasses.fields(value)], path)
        case _:
            yield f"{path} = <object>"


def format_value(value):
    return "\n".join(flatten_value(value))


def read_model(path):
    """Return the arrays of an .npz file by name, with JSON metadata decoded."""
    with np.load(path) as archive:
        arrays = dict(sorted(archive.items()))
    for name, array in arrays.items():
        if array.ndim == 0 and array.dtype.kind in "SU":
            arrays[name] = json.loads(array.item())
    return arrays


def normalize_report(page):
    """Return the tags and text of report.html, one per line, without styles, code, figures and the version."""
    page = re.sub(r"(?s)<(style|script)>.*?</\1>|<svg.*?</svg>", "", page).replace(hdselect.__version__, "VERSION")
    lines = re.split(r"\n|(?=<(?:p|li|tr|dt|h\d)\b)", page)
    return "\n".join(line.strip() for line in lines if line.strip())


def read_output(path):
    """Return an output file as text that is the same in every run."""
    if path.suffix == ".npz":
        return format_value(read_model(path))
    text = path.read_text("utf-8")
    match path.suffix:
        case ".json":
            content = json.loads(text)
            if "files" in content:  # The checksums depend on the version. The files are compared directly.
                content["files"] = sorted(content["files"])
            return format_value(content)
        case ".html":
            return normalize_report(text)
        case ".svg":
            return "\n".join(re.findall(r"<text[^>]*>([^<]+)</text>", text))
    return text


def write_figure_summary(figure, file, **_):
    """Replace `Figure.savefig`: write the labels, limits and coordinate sums of each axes, without rendering."""
    lines = []
    for axes in figure.axes:
        coordinates = [line.get_xydata() for line in axes.lines] + [points.get_offsets() for points in axes.collections]
        lines += [axes.get_title("left"), axes.get_title(), axes.get_xlabel(), axes.get_ylabel()]
        lines += [text.get_text() for text in axes.texts]
        lines.append(f"limits: {axes.dataLim.extents.tolist()}")
        lines.append(f"sums: {[float(np.nansum(np.asarray(values, float))) for values in coordinates]}")
    svg = "<svg>" + "".join(f"<text>{escape(line, quote=False)}</text>" for line in lines) + "</svg>"
    file.write(svg if isinstance(file, io.TextIOBase) else svg.encode())


def run_commands(case):
    """Run the commands of `case` in the working directory, and return the text of each output by name."""
    outputs = {}
    with contextlib.ExitStack() as stack:
        if case not in RENDERED_CASES:
            stack.enter_context(mock.patch.object(Figure, "savefig", write_figure_summary))
        for number, command in enumerate(COMMAND_CASES[case], start=1):
            directory = Path(f"step{number}")
            directory.mkdir()
            stack.callback(shutil.rmtree, directory)
            arguments = [*shlex.split(command), "--out", str(directory)]
            if arguments[0] not in ("predict", "validate"):
                arguments += ["--jobs", "1"]
            # Standard error is not recorded, because its progress messages depend on the clock.
            with contextlib.redirect_stdout(io.StringIO()) as stdout, contextlib.redirect_stderr(io.StringIO()) as log:
                status = run_command_line(arguments)
            if status:
                raise RuntimeError(f"`hdselect {command}` exited with status {status}: {log.getvalue()}")
            outputs[f"{directory}/stdout"] = stdout.getvalue()
            outputs |= {path.as_posix(): read_output(path) for path in sorted(directory.rglob("*")) if path.is_file()}
        # `validate` quotes the model's checksum, which depends on the version. The model is compared directly.
        for path in Path().glob("step*/*.npz"):
            checksum = hashlib.sha256(path.read_bytes()).hexdigest()
            outputs = {name: text.replace(checksum, "CHECKSUM") for name, text in outputs.items()}
    return outputs


def read_estimator_inputs():
    """Return `(X, y)` for each outcome type."""
    eye = pd.read_csv("eye.csv")
    subtype = pd.read_csv("subtype.csv")
    survival = pd.read_csv("survival.csv").rename(columns={"t.death": "time", "death": "event"})
    return {
        "continuous": (eye.iloc[:, :20], eye["y"]),
        "several": (eye.iloc[:, :20], eye[["y", "x39"]]),
        "binary": (subtype.iloc[:, :12], subtype["y"].where(subtype["y"] == subtype["y"][0], "other")),
        "multiclass": (subtype.iloc[:, :12], subtype["y"]),
        "survival": (survival.iloc[:, 4:16], survival[["time", "event"]]),
    }


def fit_estimator(estimator_class):
    """Fit `estimator_class` to each outcome type, and return the text of each fit by outcome type."""
    outputs = {}
    for outcome_type, (X, y) in read_estimator_inputs().items():
        estimator = estimator_class()
        requested = ESTIMATOR_PARAMETERS | {"logistic": outcome_type in ("binary", "multiclass")}
        parameters = {name: value for name, value in requested.items() if name in estimator.get_params()}
        try:
            with warnings.catch_warnings(action="ignore"):
                estimator.set_params(**parameters).fit(X, y)
        except hdselect.InputError:
            outputs[outcome_type] = "InputError"
            continue
        results = {"summary": estimator.summary(), "predict": estimator.predict(X), "score": estimator.score(X, y)}
        outputs[outcome_type] = format_value(get_documented_attributes(estimator) | results)
    return outputs


CASES = {name: partial(run_commands, name) for name in COMMAND_CASES}
CASES |= {f"estimator-{item.__name__}": partial(fit_estimator, item) for item in ESTIMATOR_CLASSES}


def describe_text_difference(expected, actual):
    """Return the first differing lines, each cut to the part around its first difference."""
    expected_lines = expected.splitlines()
    actual_lines = actual.splitlines()
    masked = [NUMBER_PATTERN.sub("#", text).splitlines() for text in (expected, actual)]
    lines = []
    for tag, i1, i2, j1, j2 in difflib.SequenceMatcher(None, *masked).get_opcodes():
        if tag != "equal":
            removed = expected_lines[i1:i2]
            added = actual_lines[j1:j2]
            characters = zip("".join(removed[:1]), "".join(added[:1]), strict=False)
            n_equal = next((index for index, (old, new) in enumerate(characters) if old != new), 0)
            start = max(0, n_equal - MAX_DIFF_WIDTH // 2)
            for sign, block in (("-", removed), ("+", added)):
                shown = [line[start:] for line in block[:1]] + block[1 : MAX_DIFF_LINES // 2]
                lines += [f"{sign} {line[:MAX_DIFF_WIDTH]}" for line in shown]
    return "\n      ".join(["TEXT differs", *lines[:MAX_DIFF_LINES]])


def describe_difference(expected, actual):
    """Describe how two unequal texts differ: in their wording, in their numbers, or in both."""
    descriptions = []
    if NUMBER_PATTERN.sub("#", expected) != NUMBER_PATTERN.sub("#", actual):
        descriptions.append(describe_text_difference(expected, actual))
    expected_numbers = NUMBER_PATTERN.findall(expected)
    actual_numbers = NUMBER_PATTERN.findall(actual)
    if len(expected_numbers) != len(actual_numbers):
        descriptions.append(f"NUMBERS: expected {len(expected_numbers)}, got {len(actual_numbers)}")
    elif pairs := [(old, new) for old, new in zip(expected_numbers, actual_numbers, strict=True) if old != new]:
        values = np.array(pairs, dtype=float)
        relative = np.ptp(values, axis=1) / np.maximum(np.abs(values).max(axis=1), np.finfo(float).tiny)
        old, new = pairs[relative.argmax()]
        descriptions.append(f"NUMBERS: {len(pairs)} differ, at most by {relative.max():.1e} relative ({old} -> {new})")
    return "\n    ".join(descriptions)


def compare_outputs(expected, actual):
    """Return a description of each output that is missing, new or different."""
    differences = [f"{name}: MISSING" for name in expected if name not in actual]
    for name, text in actual.items():
        if name not in expected:
            differences.append(f"{name}: NEW")
        elif text != expected[name]:
            differences.append(f"{name}: {describe_difference(expected[name], text)}")
    return differences


def process_case(action, case, directory):
    """Record or compare one case, and return its differences or its traceback."""
    path = directory / f"{case}.json"
    try:
        outputs = CASES[case]()
    except Exception:  # The remaining cases still run.
        return [traceback.format_exc(limit=-4)]
    if action == "record":
        directory.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(outputs, indent=1), "utf-8")
        return []
    if not path.exists():
        return [f"{path} has not been recorded."]
    return compare_outputs(json.loads(path.read_text("utf-8")), outputs)


def run_cases():
    """Run the cases that the command line names, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE", help=", ".join(CASES))
    arguments = parser.parse_args()
    for pattern in arguments.patterns:
        if not any(fnmatchcase(case, pattern) for case in CASES):
            parser.error(f"no case matches {pattern!r}")
    cases = [case for case in CASES if any(fnmatchcase(case, pattern) for pattern in arguments.patterns)]
    directory = arguments.directory.resolve()

    os.environ["COLUMNS"] = "120"  # Console tables must not depend on the terminal's width.
    failure_count = 0
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        write_inputs(Path())
        for case in cases:
            start = time.process_time()
            differences = process_case(arguments.action, case, directory)
            print(f"{case}: {'FAILED' if differences else 'ok'} ({time.process_time() - start:.1f} s)", flush=True)
            for difference in differences:
                print(f"  {difference}")
            failure_count += bool(differences)
    print(f"{failure_count} of {len(cases)} cases failed, in {time.process_time():.0f} CPU seconds.")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(run_cases())
