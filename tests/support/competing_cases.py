"""Cohorts with competing events: status is 0 for censored, 1 for the event and 2 for a competing event."""

import numpy as np
import pandas as pd


def build_reference_cohort():
    """Return 120 samples with tied times, from formulas that R reproduces exactly."""
    index = np.arange(1, 121)
    x = np.sin(index * 1.7)
    age = 60 + 10 * np.cos(index * 2.3)
    site = np.array(["A", "B", "C"])[index % 3]
    censoring_time = 5 + 40 * (index * 0.732051 % 1)
    event_time = -np.log(index * 0.618034 % 1) * 20 / np.exp(0.8 * x)
    competing_time = -np.log(index * 0.414214 % 1) * 20 / np.exp(0.08 * (age - 60) + 0.7 * (site == "B"))
    times = np.column_stack([censoring_time, event_time, competing_time])
    outcome = {"time": np.ceil(times.min(axis=1)), "status": times.argmin(axis=1)}
    return pd.DataFrame({"x": x, "age": age, "site": site, "weight": 1 + index % 4 / 2, **outcome})


def simulate_cohort(n_samples, seed, competing_rates=0.04):
    """Return a table in which g0 drives the event and g1 the competing event, and the true incidence by 24 months."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_samples, 30))).add_prefix("g")
    event_rates = 0.04 * np.exp(table["g0"])
    competing_rates = competing_rates * np.exp(table["g1"])
    times = np.column_stack(
        [rng.uniform(10, 80, n_samples), rng.exponential(1 / event_rates), rng.exponential(1 / competing_rates)]
    )
    total_rates = event_rates + competing_rates
    incidence = event_rates / total_rates * (1 - np.exp(-24 * total_rates))
    return table.assign(months=times.min(axis=1), status=times.argmin(axis=1)), incidence.to_numpy()
