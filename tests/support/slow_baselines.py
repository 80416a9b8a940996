"""Reference implementations of the comparison methods, written from their definitions on scikit-learn and NumPy."""

import numpy as np
from scipy import linalg, stats
from sklearn import linear_model


def fit_lasso(X, y, penalty, weights=1.0):
    """Return the coefficients and intercept under penalty * sum_j w_j |s_j b_j|; least squares if `penalty` is 0."""
    if not X.shape[1]:
        return np.zeros(0), y.mean()
    scales = X.std(axis=0) * weights
    model = linear_model.Lasso(penalty, tol=1e-12, max_iter=10**6) if penalty else linear_model.LinearRegression()
    model.fit(X / scales, y)
    return model.coef_ / scales, model.intercept_


def fit_relaxed_lasso(X, y, penalty, phi):
    support = fit_lasso(X, y, penalty)[0] != 0
    coef = np.zeros(X.shape[1])
    coef[support], intercept = fit_lasso(X[:, support], y, phi * penalty)
    return coef, intercept


def compute_cv_error(fit, X, y, fold_ids):
    """Return the cross-validated mean squared error of `fit`, which maps (X, y) to (coef, intercept)."""
    errors = np.empty(len(y))
    for fold_id in np.unique(fold_ids):
        coef, intercept = fit(X[fold_ids != fold_id], y[fold_ids != fold_id])
        errors[fold_ids == fold_id] = y[fold_ids == fold_id] - X[fold_ids == fold_id] @ coef - intercept
    return np.mean(errors**2)


def fit_precision_lasso(X, y, penalty, gamma):
    """Run the authors' iteration with explicit matrix roots and p x p equations; return unthresholded coefficients."""

    def scale_to_unit_range(values):
        return (values - values.min()) / (values.max() - values.min())

    def compute_matrix_root(matrix):
        values, vectors = linalg.eigh(matrix)
        return vectors @ np.diag(np.sqrt(np.maximum(values, penalty))) @ vectors.T

    X = np.column_stack([stats.zscore(X), np.ones(len(X))])
    coefs = np.zeros(X.shape[1])
    for _ in range(100):
        bounded_coefs = np.where(np.abs(coefs) >= penalty, coefs, penalty)
        correlation_terms = np.diag(X.T @ linalg.inv(compute_matrix_root(X @ np.diag(bounded_coefs**2) @ X.T)) @ X)
        dependence_terms = np.diag(X.T @ compute_matrix_root(X @ np.diag(bounded_coefs**-2.0) @ X.T) @ X)
        penalties = penalty * (
            gamma * scale_to_unit_range(correlation_terms) + (1 - gamma) * scale_to_unit_range(dependence_terms)
        )
        coefs = linalg.solve(X.T @ X + np.diag(penalties), X.T @ (y - y.mean()))
    return coefs[:-1]


def compute_two_stage_p_values(estimates, alpha):
    is_relevant = [column.any() and stats.ttest_1samp(column, 0).pvalue < alpha for column in estimates.T]
    pooled_magnitudes = np.abs(estimates[:, is_relevant]).ravel()
    return [
        stats.ttest_ind(np.abs(column), pooled_magnitudes, alternative="greater").pvalue if passed else 1.0
        for column, passed in zip(estimates.T, is_relevant, strict=True)
    ]


def fit_bootstrap_lasso(X, y, columns, weights, rng):
    """Fit one bootstrap LASSO on `columns`, tuned on five folds of distinct rows; return coefficients for all of X."""
    counts = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
    rows = rng.permutation(np.flatnonzero(counts))
    scales = np.repeat(X[:, columns], counts, axis=0).std(axis=0) * weights / np.min(weights)
    Z = X[rows][:, columns] / scales
    y = y[rows]
    counts = counts[rows]

    def fit_path(train_mask, penalties):
        Z_train = np.repeat(Z[train_mask], counts[train_mask], axis=0)
        y_train = np.repeat(y[train_mask], counts[train_mask])
        Z_mean = Z_train.mean(axis=0)
        y_mean = y_train.mean()
        if penalties is None:
            penalties = np.abs((y_train - y_mean) @ Z_train).max() / len(y_train) * 0.75 ** np.arange(20)
        coefs = linear_model.lasso_path(Z_train - Z_mean, y_train - y_mean, alphas=penalties, max_iter=10**5)[1]
        return penalties, coefs, (y[:, None] - y_mean - (Z - Z_mean) @ coefs) ** 2

    fold_ids = np.arange(len(rows)) % 5
    penalties, coefs, _ = fit_path(fold_ids >= 0, None)
    errors = sum((counts * (fold_ids == fold_id)) @ fit_path(fold_ids != fold_id, penalties)[2] for fold_id in range(5))
    coef = np.zeros(X.shape[1])
    coef[columns] = coefs[:, errors.argmin()] / scales
    return coef


def fit_random_lasso(X, y, q, n_replicates, rng):
    """Return the coefficients of both steps, each of shape (n_replicates, n_features)."""
    n_features = X.shape[1]
    first_coefs = np.array(
        [fit_bootstrap_lasso(X, y, rng.choice(n_features, q, replace=False), 1.0, rng) for _ in range(n_replicates)]
    )
    importance = np.maximum(np.abs(first_coefs.mean(axis=0)) * X.std(axis=0), 1e-10)
    feature_subsets = [
        rng.choice(n_features, q, replace=False, p=importance / importance.sum()) for _ in range(n_replicates)
    ]
    return first_coefs, np.array(
        [fit_bootstrap_lasso(X, y, columns, 1 / importance[columns], rng) for columns in feature_subsets]
    )


def compute_grouping_probability(correlations, order, group_size):
    """Return the probability that Stochastic LASSO's grouping begins with the features in `order`."""
    probability = 1.0
    for index, column in enumerate(order):
        unused = [j for j in range(len(correlations)) if j not in order[:index]]
        members = order[index - index % group_size : index]
        weights = {j: 1 / sum(correlations[j, k] ** 2 for k in members) if members else 1 for j in unused}
        probability *= weights[column] / sum(weights.values())
    return probability
