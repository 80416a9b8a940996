"""The stored glmnet results on synthetic data."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "glmnet"
PATH_CASES = json.loads((REFERENCE_DIRECTORY / "paths.json").read_text())
CROSS_VALIDATION_CASES = json.loads((REFERENCE_DIRECTORY / "cv.json").read_text())


@cache
def read_reference_table(name):
    return pd.read_csv(REFERENCE_DIRECTORY / f"{name}.csv")


def load_case_data(case):
    """Return X, y and the sample weights (or None) of `case`."""
    data = read_reference_table(case["data"])
    if case["family"] == "cox":
        y = pd.DataFrame({"time": data[case.get("time_column") or "time"], "event": data["status"]})
    else:
        y = data[f"y_{case['family']}"].to_numpy()
    return data.filter(regex=r"^x\d").to_numpy(), y, data["weight"].to_numpy() if case["weighted"] else None


def format_case_id(case):
    return f"{case['data']}-{case['family']}-{case['alpha']}"
