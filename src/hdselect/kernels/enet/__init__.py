"""The elastic-net solver, for linear, logistic and Cox models, in single or double precision.

It minimises loss + sum_j (l1_j |b_j| + l2_j b_j^2 / 2) by proximal Newton steps on a working set of columns.
docs/methods/solver.md describes the method.

- `state`: the memory layout of one fit;
- `blocks`: an intercept or a baseline hazard per block of rows;
- `families`: residuals, curvature and deviance of each loss;
- `working_set`: screening, and the Hessian of the working set;
- `descent` and `cholesky`: coordinate descent and direct solves on the quadratic model;
- `row_space`: the same minimisation in the row space, for very many active columns;
- `products`: the matrix product that `cholesky` and `row_space` share;
- `solve`: the fit at one penalty;
- `sufficient_statistics`: compression of the rows in tall least squares;
- `bootstrap`: the columns, rows and folds of bootstrap replicates;
- `path` and `cross_validation`: the entry points for a whole path and for cross-validated fits.
"""
