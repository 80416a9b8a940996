"""Compare each SIMD primitive with NumPy."""

import numpy as np
import pytest
from numba import njit

from hdselect.kernels.enet.products import add_weighted_outer_products
from hdselect.kernels.spls.products import add_outer_products, allocate_packing_buffer
from hdselect.kernels.vectors import arrays, rows, simd
from hdselect.kernels.vectors.simd import count_lanes, get_pointer, load, store

parametrize_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@njit
def compute_exp_and_log(x):
    exps, logs = np.empty_like(x), np.empty_like(x)
    for i in range(0, len(x), count_lanes(get_pointer(x))):
        store(get_pointer(exps), i, simd.exp(load(get_pointer(x), i)))
        store(get_pointer(logs), i, simd.log(load(get_pointer(x), i)))
    return exps, logs


@pytest.mark.parametrize(("dtype", "limit", "tolerance"), [(np.float32, 40, 1e-6), (np.float64, 300, 2e-14)])
def test_exp_any_input_is_accurate_or_clipped(dtype, limit, tolerance):
    x = np.linspace(-limit, limit, 16_000, dtype=dtype)
    np.testing.assert_allclose(compute_exp_and_log(x)[0], np.exp(x.astype(np.float64)), rtol=tolerance)
    edges = np.array([0, 1e30, -1e30, np.inf, -np.inf] + [0] * 11, dtype=dtype)
    np.testing.assert_allclose(compute_exp_and_log(edges)[0], np.exp(np.clip(edges, -limit, limit)), rtol=tolerance)
    assert compute_exp_and_log(edges)[0][0] == 1


@parametrize_dtype
def test_log_normal_floats_is_accurate(dtype):
    info = np.finfo(dtype)
    x = np.concatenate([np.geomspace(info.tiny, info.max / 2, 8000), np.linspace(0.5, 2, 8000)]).astype(dtype)
    np.testing.assert_allclose(compute_exp_and_log(x)[1], np.log(x.astype(np.float64)), rtol=4 * info.eps)
    at_zero, at_one = compute_exp_and_log(np.arange(16, dtype=dtype))[1][:2]
    assert -np.inf < at_zero < np.log(info.tiny)
    assert at_one == 0


@njit
def apply_lanewise_operations(x, y):
    out = np.empty((5, len(x)), x.dtype)
    a = load(get_pointer(x), 0)
    b = load(get_pointer(y), 0)
    for k, vector in enumerate((a * b + 2, (1 - a) / b, simd.maximum(a, b), simd.minimum(a, 0), simd.absolute(a))):
        store(get_pointer(out[k]), 0, vector)
    lane_mask = simd.compare_greater(a, 0.25)
    return out, simd.reduce_sum(a), simd.reduce_max(a), lane_mask, simd.count_trailing_zeros(lane_mask)


@parametrize_dtype
def test_lanewise_operations_random_input_match_numpy(dtype):
    x, y = np.random.default_rng(0).normal(size=(2, 64 // np.dtype(dtype).itemsize)).astype(dtype)
    out, lane_sum, lane_max, lane_mask, first_lane = apply_lanewise_operations(x, y)
    np.testing.assert_allclose(out, [x * y + 2, (1 - x) / y, np.maximum(x, y), np.minimum(x, 0), abs(x)], rtol=1e-6)
    assert lane_sum == pytest.approx(x.sum(), abs=1e-6)
    assert lane_max == x.max()
    assert lane_mask == sum(1 << int(lane) for lane in np.flatnonzero(x > 0.25))
    assert first_lane == np.argmax(x > 0.25)


@njit
def compute_scans_and_sums(x, y):
    out = np.empty((2, len(x)), x.dtype)
    a = load(get_pointer(x), 0)
    b = load(get_pointer(y), 0)
    store(get_pointer(out[0]), 0, simd.scan_forward(a, b))
    store(get_pointer(out[1]), 0, simd.scan_backward(a, b))
    return out, simd.reduce_sum_four((a, b, a * b, a - b))


@parametrize_dtype
def test_scans_and_sums_integer_input_match_numpy(dtype):
    x, y = np.random.default_rng(0).integers(-99, 99, size=(2, 64 // np.dtype(dtype).itemsize)).astype(dtype)
    out, sums = compute_scans_and_sums(x, y)
    np.testing.assert_array_equal(out, [y[-1] + x.cumsum(), y[0] + x[::-1].cumsum()[::-1]])
    assert sums == (x.sum(), y.sum(), x @ y, (x - y).sum())


@njit
def apply_row_operations(matrix, indices, factors, weights):
    n = matrix.shape[1]
    count = len(indices)
    pointer = get_pointer(matrix)
    dots = np.zeros(count + 3, matrix.dtype)
    sums = np.ones(n, matrix.dtype)
    products = np.ones((n, n), matrix.dtype)
    scratch = np.empty(64, matrix.dtype)
    rows.dot_rows(get_pointer(dots), pointer, n, get_pointer(indices), count, get_pointer(weights))
    rows.add_rows(get_pointer(sums), pointer, n, get_pointer(indices), get_pointer(factors), count, n)
    for first_row in range(0, n, 4):
        add_weighted_outer_products(
            get_pointer(products),
            pointer,
            n,
            get_pointer(indices),
            get_pointer(factors),
            count,
            first_row,
            0,
            n,
            get_pointer(scratch),
        )
    return (
        dots[:count],
        sums,
        products,
        rows.sum_values(pointer, n),
        rows.compute_variance(pointer, get_pointer(weights), n),
    )


@pytest.mark.slow
@parametrize_dtype
@pytest.mark.parametrize("count", [0, 1, 4, 7, 37])
def test_row_operations_any_row_count_match_numpy(dtype, count):
    rng = np.random.default_rng(count)
    matrix = rng.normal(size=(40, 48)).astype(dtype)
    factors = rng.normal(size=count).astype(dtype)
    indices = rng.permutation(40)[:count]
    weights = rng.dirichlet(np.ones(48)).astype(dtype)
    selected_rows, first_row = matrix[indices], matrix[0]
    expected = [selected_rows @ weights, 1 + factors @ selected_rows, 1 + selected_rows.T * factors @ selected_rows]
    expected += [first_row.sum(), weights @ (first_row - weights @ first_row) ** 2]
    for actual_value, expected_value in zip(
        apply_row_operations(matrix, indices, factors, weights), expected, strict=True
    ):
        np.testing.assert_allclose(actual_value, expected_value, atol=200 * np.finfo(dtype).eps)


@njit
def apply_array_operations(target, weights, matrix, size):
    reductions = arrays.dot(target, matrix[0], size), arrays.find_max_abs(target, size)
    arrays.add_rows(target, weights, matrix, len(weights), size)
    return reductions


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, 23])
def test_array_operations_unpadded_input_stop_at_size(size):
    rng = np.random.default_rng(size)
    target, weights, matrix = rng.normal(size=30), rng.normal(size=6), rng.normal(size=(6, 30))
    expected_reductions = target[:size] @ matrix[0, :size], np.abs(target[:size]).max(initial=0)
    expected = target + weights @ matrix * (np.arange(30) < size)
    assert apply_array_operations(target, weights, matrix, size) == pytest.approx(expected_reductions)
    np.testing.assert_allclose(target, expected)


def test_add_outer_products_any_block_count_matches_numpy():
    add_compiled = njit(lambda *arguments: add_outer_products(*arguments))
    rng = np.random.default_rng(0)
    for width, count in [(3, 0), (3, 1), (21, 300)]:
        x = rng.normal(size=(300, width))
        row_indices = rng.permutation(300)[:count]
        matrix = np.ones((25, 24))
        add_compiled(matrix, x, row_indices, allocate_packing_buffer(width))
        np.testing.assert_allclose(
            matrix, 1 + np.pad(x[row_indices].T @ x[row_indices], [(0, 25 - width), (0, 24 - width)])
        )
