"""The cross-validated error of kernel PLS, by which spectral preprocessing steps are compared."""

import numpy as np

from hdselect.arrays import Array

# The largest number of PLS components tried. A heuristic: more cost time, and spectra seldom need them.
_MAX_COMPONENTS = 15
# A component that orthogonalisation shrinks below this fraction of its norm is rounding error, and is set to zero.
_RANK_TOLERANCE = 1e-11


class PlsCrossValidator:
    """Cross-validates PLS for `responses` of shape (n_outputs, n_samples), with a label per sample in `folds`.

    Its methods take the Gram matrix X @ X.T, which is additive over bands of wavelengths.
    """

    def __init__(self, responses: Array, folds: Array) -> None:
        # One row for each pair of an output and a fold, so that all are fitted at once.
        is_training = np.tile(folds != np.unique(folds)[:, None], (len(responses), 1))
        self._training_mask = is_training.astype(np.float64)
        self._mean_weights = self._training_mask / self._training_mask.sum(axis=1, keepdims=True)
        self._responses = self._center_rows(np.repeat(responses, len(is_training) // len(responses), axis=0))
        self._n_components = max(1, min(_MAX_COMPONENTS, int(is_training.sum(axis=1).min()) // 3))
        self._n_outputs = len(responses)

    def _center_rows(self, values: Array) -> Array:
        """Subtract from each row its mean over that row's training samples."""
        return np.asarray(values - (values * self._mean_weights).sum(axis=-1, keepdims=True))

    def compute_residuals(self, gram: Array) -> Array:
        """Return held-out residuals of shape (n_outputs, n_samples), at the best number of components."""
        mask = self._training_mask
        residuals = self._responses
        scores = np.zeros((len(mask), self._n_components, mask.shape[1]))
        best_residuals = residuals
        min_error = np.inf
        for k in range(self._n_components):
            score = self._center_rows((residuals * mask) @ gram)
            initial_norms = np.linalg.norm(score * mask, axis=1, keepdims=True)
            for _ in range(2):  # One Gram-Schmidt pass is inaccurate, as adjacent wavelengths are nearly collinear.
                score -= ((scores[:, :k] @ (score * mask)[..., None]).mT @ scores[:, :k])[:, 0]
            norms = np.linalg.norm(score * mask, axis=1, keepdims=True)
            score = score / np.where(norms > _RANK_TOLERANCE * initial_norms, norms, np.inf)
            scores[:, k] = score
            residuals = residuals - score * (score * residuals * mask).sum(axis=1, keepdims=True)
            held_out_residuals = residuals * (1 - mask)
            error = np.square(held_out_residuals).sum()
            if error < min_error:
                best_residuals = held_out_residuals
                min_error = error
        return np.asarray(best_residuals.reshape(self._n_outputs, -1, mask.shape[1]).sum(axis=1))

    def compute_rmse(self, gram: Array) -> float:
        """Return the root mean square of `compute_residuals(gram)`."""
        return float(np.sqrt(np.square(self.compute_residuals(gram)).mean()))
