import tracemalloc

import numpy as np
import pytest
from scale_cases import OUTCOME_FAMILIES, get_fitted_bytes, make_case
from scipy import sparse

from hdselect import HiLasso
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Continuous
from hdselect.methods.hilasso.estimator import MAX_AUTO_SUBSET_SIZE
from hdselect.resampling import memory


def to_memory_map(X, directory):
    np.save(directory / "x.npy", X)
    return np.load(directory / "x.npy", mmap_mode="r")


def measure_peak_bytes(model, X, y):
    """Return the peak bytes that NumPy and SciPy allocate during a fit, once the kernels are loaded."""
    HiLasso(L=2, random_state=0).fit(*make_case()[1:])
    tracemalloc.start()
    try:
        model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def disable_small_copies(monkeypatch):
    monkeypatch.setattr("hdselect.core.fit_data._MAX_COPY_BYTES", 0)


@pytest.mark.slow
@pytest.mark.usefixtures("disable_small_copies")
@pytest.mark.parametrize("family", OUTCOME_FAMILIES)
def test_hilasso_any_matrix_format_gives_identical_replicates(tmp_path, family):
    settings, X, y = make_case(family)
    X = np.where(np.abs(X) > 0.5, X, 0).astype(np.float32)
    expected = HiLasso(**settings, n_jobs=1).fit(X.astype(np.float64), y)
    assert get_fitted_bytes(HiLasso(**settings, n_jobs=2).fit(X.astype(np.float64), y)) == get_fitted_bytes(expected)
    for X_input in X, np.asfortranarray(X), to_memory_map(X, tmp_path), sparse.csc_array(X), sparse.csr_matrix(X):
        model = HiLasso(**settings).fit(X_input, y)
        for name in "importances_", "null_importances_", "bootstrap_coef_", "selected_":
            np.testing.assert_array_equal(getattr(model, name), getattr(expected, name))
        np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.usefixtures("disable_small_copies")
@pytest.mark.parametrize("matrix_format", ["float32", "mapped", "sparse"])
def test_hilasso_large_x_is_not_copied(tmp_path, matrix_format):
    rng = np.random.default_rng(0)
    X = rng.random((250, 80_000), dtype=np.float32)
    X[X < 0.98] = 0
    X_input = {
        "float32": lambda: X,
        "mapped": lambda: to_memory_map(X, tmp_path),
        "sparse": lambda: sparse.csr_array(X),
    }[matrix_format]()
    model = HiLasso(q1=40, q2=40, L=1, alpha=0.5, random_state=0, n_jobs=1)
    assert measure_peak_bytes(model, X_input, X[:, 0] + rng.normal(0, 0.1, 250)) < X.nbytes / 2
    assert model.importances_.argmax() == 0


@pytest.mark.slow
@pytest.mark.usefixtures("disable_small_copies")
def test_hilasso_int8_genotypes_are_not_converted(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (500, 80_000), dtype=np.int8)
    y = X[:, 0] + rng.normal(size=500)
    settings = {"q1": 40, "q2": 40, "L": 1, "alpha": 0.5, "random_state": 0}
    model = HiLasso(**settings, n_jobs=1)
    assert measure_peak_bytes(model, to_memory_map(X, tmp_path), y) < X.nbytes
    np.testing.assert_array_equal(model.importances_, HiLasso(**settings).fit(X.astype(np.float32), y).importances_)


def test_hilasso_many_samples_caps_default_q():
    settings, X, y = make_case(n=MAX_AUTO_SUBSET_SIZE + 100, p=MAX_AUTO_SUBSET_SIZE + 100)
    model = HiLasso(**settings | {"L": 1, "test": "binomial"}).fit(X, y)
    assert model.q1_ == model.q2_ == MAX_AUTO_SUBSET_SIZE


@pytest.mark.slow
@pytest.mark.usefixtures("disable_small_copies")
@pytest.mark.parametrize(("n", "p", "q"), [(30, 60_000, 30), (6000, 500, 500)], ids=["wide", "tall"])
def test_memory_estimate_is_within_twice_measured_peak(n, p, q):
    _, X, y = make_case(n=n, p=p)
    peak_bytes = measure_peak_bytes(HiLasso(q1=q, q2=q, L=1, n_permutations=19, random_state=0, n_jobs=1), X, y)
    fit_data = FitData(X, Continuous(y, np.ones(n)), np.empty(0, dtype=np.intp))
    assert peak_bytes <= memory.estimate_memory(fit_data, q, 20, 1).total <= 2 * peak_bytes


def test_check_memory_too_many_permutations_raises_with_estimate():
    _, X, y = make_case()
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB .* is available.*permutations"):
        HiLasso(n_permutations=10**10).fit(X, y)


def test_check_memory_large_q_raises_with_thread_limit(monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 300_000_000)
    _, X, y = make_case(n=1000, p=3000)
    with pytest.raises(MemoryError, match="Lower q1 and q2 from 3,000, or use at most 1 thread"):
        HiLasso(q1=3000, n_jobs=16).fit(X, y)


@pytest.mark.parametrize(
    ("membership", "limit_path"),
    [("0::/slurm/job\n", "slurm/memory.max"), ("3:cpu:/\n4:memory:/slurm/job\n", "memory/slurm/memory.limit_in_bytes")],
)
def test_available_memory_cgroup_limit_is_applied(tmp_path, monkeypatch, membership, limit_path):
    (tmp_path / limit_path).parent.joinpath("job").mkdir(parents=True)
    (tmp_path / limit_path).write_text("1000000\n")
    (tmp_path / limit_path).parent.joinpath("job", "memory.max").write_text("max\n")
    (tmp_path / "membership").write_text(membership)
    assert memory.get_available_memory() > 0
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    assert memory.get_available_memory() == 0


@pytest.mark.filterwarnings("error")
def test_check_memory_large_row_major_memory_map_warns(tmp_path, monkeypatch):
    def check_at_memory_limit(X):
        fit_data = FitData(X, Continuous(np.arange(50.0), np.ones(50)), np.empty(0, dtype=np.intp))
        monkeypatch.setattr(memory, "get_available_memory", lambda: memory.estimate_memory(fit_data, 5, 1, 1).total)
        memory.check_memory(fit_data, 5, 1, 1)

    check_at_memory_limit(to_memory_map(np.ones((50, 90), order="F"), tmp_path))
    with pytest.warns(UserWarning, match="column-major"):
        check_at_memory_limit(np.asarray(to_memory_map(np.ones((50, 90)), tmp_path)))
