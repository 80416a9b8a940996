"""A snapshot of one seeded fit per method, to detect changed defaults. Running this file rewrites the snapshots."""

import json
from pathlib import Path

import numpy as np
import pytest

from hdselect import registry
from hdselect.core.outcomes import Continuous

SNAPSHOT_PATH = Path(__file__).parents[1] / "reference" / "fit_snapshots.json"


def fit_method(name):
    """Return the selected indices and the rounded coefficients of the registry's method `name` on fixed data."""
    rng = np.random.RandomState(0)  # NumPy promises that this stream will never change.
    X = rng.normal(size=(60, 25)) + 0.5 * rng.normal(size=(60, 1))
    y = X[:, :3] @ [2, -1.5, 1] + 0.7 * rng.normal(size=60)
    model = registry.clone_with_params(registry.create_estimator(name), random_state=0, n_jobs=1)
    table = model.fit(X, y if Continuous in model.outcome_types else y > 0).summary()
    ordered_table = table.loc[[f"x{column}" for column in range(25)]]
    return {
        "selected": np.flatnonzero(model.selected_).tolist(),
        "coef": ordered_table["coefficient"].round(4).tolist(),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.METHODS)
def test_fit_fixed_seed_matches_snapshot(name):
    expected = json.loads(SNAPSHOT_PATH.read_text())[name]
    actual = fit_method(name)
    # Another processor rounds differently, which changes the trajectory of a Markov chain.
    tolerance = 0.03 if name in ("spikeslab", "panel") else 0.005
    assert actual["selected"] == expected["selected"]
    np.testing.assert_allclose(actual["coef"], expected["coef"], atol=tolerance)


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(fit_method(name))}" for name in registry.METHODS]
    SNAPSHOT_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
