"""Recognise training samples by hashes of their values, without storing IDs or values.

Columns are quantised and hashed in blocks, so that a match survives rounding, further missing values and absent
columns. A match is as probable by chance as it is frequent among the training samples themselves. Below the frequencies
that those samples resolve, the estimated information of the matching blocks bounds that probability.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array

MAX_COLUMN_COUNT = 320
"""Per set of columns. Genotypes need about 40 for one block."""
_MAX_BLOCK_COUNT = 8
"""Blocks per set of columns. Heuristic: more tolerate more missing values, but enlarge the saved model."""
_HASH_BITS = 32
"""The width of one stored hash, and so the most evidence that one matching block gives."""
_BLOCK_BITS = 48
"""More than `_HASH_BITS`, so that the hash of a full block does not determine its values."""
_STEPS_PER_IQR = 4096
"""Resolution of the quantisation. Heuristic: trades information per column against tolerance of rounding."""
_GRID_OFFSET = 0.381966
"""Keeps round numbers away from the boundaries of the quantisation grid."""
_MAX_CORRELATION_ROWS = 1000
"""Bounds the rows from which correlations between columns are estimated. Heuristic."""
_MAX_ROWS_PER_HASH = 10
"""Bounds the size of the join where many samples share a hash."""
_MIN_MATCHED_FRACTION = 1 / 3
"""Fraction of a sample's complete blocks that must match one training sample. Heuristic."""
_SIGNIFICANCE_LEVEL = 1e-3
"""The false discovery rate of single matches, and the level of the test for an excess of matches. Heuristic."""
_MIN_EXCESS_ODDS_RATIO = 2
"""Odds of a match, relative to chance, that a mere change of population is assumed not to reach. Heuristic."""
_MAX_CHANCE_FRACTION = 0.05
"""Up to this fraction of samples may be identical by chance or as replicates while identity still counts. Heuristic."""


class _QuantizedColumn(NamedTuple):
    name: str
    step: float
    codes: Array
    bits: Array


class SampleMatches(NamedTuple):
    is_training_sample: Array
    is_ambiguous: Array
    """Rows that agree with a training sample, but that cannot be told from chance matches."""
    has_overlap: bool
    """Whether some rows are training samples, even if it is unknown which."""


@dataclass(frozen=True)
class SampleHashes:
    """One hash per training sample and block of columns. The rows are sorted by hash."""

    blocks: Sequence[Mapping[str, float]]
    """The quantisation step of each column, by name."""
    levels: Mapping[str, Sequence[str]]
    """The levels of each categorical column, whose value is the index of its level."""
    hashes: Array
    bits: Array
    """Of shape (n_samples, n_blocks), like `hashes`: the information that the block adds to the earlier ones."""
    subjects: Array
    """An arbitrary number per row, equal within a group. Matches within a group are not chance matches."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for block in self.blocks for name in block))

    def add_samples(self, values: pd.DataFrame, groups: Array | None) -> SampleHashes | None:
        """Return the hashes of these samples and of `values`, in the blocks that `values` has; None if it has none."""
        available, codes = self._quantize_blocks(values)
        if not available:
            return None
        is_complete = np.column_stack([~np.isnan(block).any(axis=1) for block in codes])
        new_bits = (is_complete * np.median(self.bits[:, available], axis=0)).astype(self.bits.dtype)
        new_subjects = self.subjects.max() + 1 + (np.arange(len(values)) if groups is None else groups)
        hashes = np.vstack([self.hashes[:, available], np.column_stack(list(map(_hash_rows, codes)))])
        order = np.lexsort(hashes.T)
        return replace(
            self,
            blocks=[self.blocks[index] for index in available],
            hashes=hashes[order],
            bits=np.vstack([self.bits[:, available], new_bits])[order],
            subjects=pd.factorize(np.r_[self.subjects, new_subjects][order])[0],
        )

    def _quantize_blocks(self, values: pd.DataFrame) -> tuple[list[int], list[Array]]:
        """Return the indices of the blocks whose columns `values` has, and the codes of each."""
        available = [index for index, block in enumerate(self.blocks) if block.keys() <= set(values.columns)]
        codes = [
            np.column_stack([_quantize_values(values[name], step) for name, step in self.blocks[index].items()])
            for index in available
        ]
        return available, codes

    def match_samples(self, values: pd.DataFrame) -> SampleMatches | None:
        """Find the training samples in `values`, which has NaN for missing values. Return None if no block is whole."""
        # scipy.stats is slow to import, and prediction does not need it.
        from scipy.stats import false_discovery_control

        available, codes = self._quantize_blocks(values)
        if not available:
            return None
        complete_counts = np.sum([~np.isnan(block).any(axis=1) for block in codes], axis=0)
        matches = self._find_best_matches(np.column_stack(list(map(_hash_rows, codes))), available, complete_counts)
        block_counts = matches["block_count"].to_numpy()
        null_matches = self._find_best_matches(self.hashes[:, available], available, len(available), self.subjects)
        # Indexed by block count: the fraction of training samples that match another subject in at least that many.
        null_rates = (null_matches["block_count"].to_numpy()[:, None] >= np.arange(len(available) + 1)).mean(axis=0)
        is_identical = block_counts == len(available)
        duplicate_rate = null_rates[-1]
        # A few duplicates in training, such as a repeated inbred line, do not make identity a chance event.
        chance_rates = np.where(is_identical & (duplicate_rate <= _MAX_CHANCE_FRACTION), 0, null_rates[block_counts])
        p_values = np.clip(len(self.hashes) * np.exp2(-matches["bits"].to_numpy()), chance_rates, 1)
        is_confirmed = false_discovery_control(p_values) <= _SIGNIFICANCE_LEVEL

        has_overlap = is_confirmed.any() or _has_excess_matches(matches, null_matches, len(available))
        # The rows that are not identical are new, and imply how many other new rows are identical by chance.
        is_separable = duplicate_rate * (~is_identical).sum() <= (
            _MAX_CHANCE_FRACTION * (1 - duplicate_rate) * is_identical.sum()
        )
        is_training_sample = is_confirmed | (is_identical & has_overlap & is_separable)
        if _has_excess_matches(matches[~is_training_sample], null_matches, 1):
            return SampleMatches(is_training_sample, (block_counts > 0) & ~is_training_sample, True)
        return SampleMatches(is_training_sample, is_identical & ~is_training_sample, bool(has_overlap))

    def _find_best_matches(
        self, hashes: Array, blocks: list[int], complete_counts: Array | int, subjects: Array | None = None
    ) -> pd.DataFrame:
        """Return the `subject`, `block_count`, `bits` and `tie_count` of the best match of each row; 0 if none.

        `hashes` has a column for each of `blocks`. `tie_count` is the number of subjects that match in as many blocks.
        A row never matches its own entry of `subjects`.
        """
        training_hashes = self.hashes[:, blocks]
        keys = list(range(len(blocks)))
        queries = pd.DataFrame(hashes).reset_index(names="row")
        training = pd.DataFrame(training_hashes).reset_index(names="training_row")
        pairs = pd.concat(
            queries[["row", *key]].merge(training[["training_row", *key]].groupby(key).head(_MAX_ROWS_PER_HASH))[
                ["row", "training_row"]
            ]
            for key in (keys, *([index] for index in keys))
        ).drop_duplicates()
        rows, training_rows = pairs.to_numpy().T
        is_equal = hashes[rows] == training_hashes[training_rows]
        pairs["block_count"] = is_equal.sum(axis=1)
        pairs["bits"] = (is_equal * self.bits[:, blocks][training_rows]).sum(axis=1, dtype=np.int64)
        is_match = is_equal.sum(axis=1) >= _MIN_MATCHED_FRACTION * np.broadcast_to(complete_counts, len(hashes))[rows]
        pairs["subject"] = self.subjects[training_rows]
        if subjects is not None:
            is_match &= subjects[rows] != self.subjects[training_rows]
        pairs = pairs[is_match].sort_values(["block_count", "bits"])
        pairs["tie_count"] = pairs.groupby(["row", "block_count"])["subject"].transform("nunique")
        return pairs.drop_duplicates("row", keep="last").set_index("row").reindex(range(len(hashes)), fill_value=0)


def _has_excess_matches(matches: pd.DataFrame, null_matches: pd.DataFrame, min_block_count: int) -> bool:
    """Return whether far more of `matches` than of `null_matches` reach `min_block_count`, by Fisher's exact test.

    Values that several training subjects share are ignored, because their frequency depends on the population.
    """
    from scipy.stats import fisher_exact

    table = []
    for best in matches, null_matches:
        is_match = best["block_count"] >= min_block_count
        # Replicates of one sample match the same subject, and count once.
        table.append([best.loc[is_match & (best["tie_count"] == 1), "subject"].nunique(), (~is_match).sum()])
    odds_ratio, p_value = fisher_exact(table, alternative="greater")
    return bool(odds_ratio >= _MIN_EXCESS_ODDS_RATIO and p_value <= _SIGNIFICANCE_LEVEL)


def compute_sample_hashes(
    model_predictors: Iterable[tuple[str, Array]],
    other_predictors: Iterable[tuple[str, Array]],
    role_columns: Iterable[tuple[str, Array]] = (),
    levels: Mapping[str, Sequence[str]] | None = None,
    groups: Array | None = None,
) -> SampleHashes | None:
    """Hash three sets of (name, values) columns. Return None if no column varies.

    `role_columns` are the covariates and the outcome. They are sensitive, so they are hashed only if `model_predictors`
    do not identify the samples, and only together with those. `groups` labels the rows of one subject.
    """
    previous_ranks: list[Array] = []
    model_blocks = _split_blocks(_quantize_columns(model_predictors, previous_ranks))
    roles = [] if _is_identifying(model_blocks) else list(_quantize_columns(role_columns, list(previous_ranks)))
    blocks = [*model_blocks, *_split_blocks(_quantize_columns(other_predictors, previous_ranks))]
    block_bits = [sum(column.bits for column in block) for block in blocks]
    if roles:
        blocks.append([*chain.from_iterable(model_blocks), *roles])
        block_bits.append(sum(column.bits for column in roles))
    if not blocks:
        return None
    hashes = np.column_stack(list(map(_hash_block, blocks)))
    bits = np.minimum(np.column_stack(block_bits), _HASH_BITS).astype(np.uint8)
    order = np.lexsort(hashes.T)
    subjects = pd.factorize(order if groups is None else np.asarray(groups)[order])[0]
    steps = [{column.name: column.step for column in block} for block in blocks]
    used_levels = {name: levels[name] for block in steps for name in block if levels and name in levels}
    return SampleHashes(steps, used_levels, hashes[order], bits[order], subjects)


def _is_identifying(blocks: list[list[_QuantizedColumn]]) -> bool:
    """Return whether the columns of `blocks` differ between all samples, and fill a hash in a typical sample."""
    columns = list(chain.from_iterable(blocks))
    if not columns or np.median(sum(column.bits for column in columns)) < _HASH_BITS:
        return False
    return bool(pd.Index(_hash_block(columns)).is_unique)


def _hash_block(block: list[_QuantizedColumn]) -> Array:
    return _hash_rows(np.column_stack([column.codes for column in block]))


def _quantize_values(values: Array | pd.Series, step: float) -> Array:
    """Return the bin index of `values`. They are rounded to float32 first, so that both precisions agree."""
    with np.errstate(over="ignore"):
        return np.floor(np.asarray(values, np.float32).astype(np.float64) / step + _GRID_OFFSET)


def _hash_rows(codes: Array) -> Array:
    rows = np.ascontiguousarray(np.where(np.isnan(codes), np.inf, codes), "<f8")  # NaN has many bit patterns.
    digests = b"".join(blake2b(row.tobytes(), digest_size=_HASH_BITS // 8).digest() for row in rows)
    return np.frombuffer(digests, "<u4")


def _quantize_columns(columns: Iterable[tuple[str, Array]], previous_ranks: list[Array]) -> Iterator[_QuantizedColumn]:
    """Yield each column that varies, with the bits that it adds to the earlier ones. Appends to `previous_ranks`."""
    for name, values in columns:
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) < 2:
            continue
        iqr = float(np.ptp(np.quantile(distinct, [0.25, 0.75])))
        step = iqr / _STEPS_PER_IQR
        codes = _quantize_values(values, step)
        # A value is as probable as its frequency in the other samples, or as one of the values that the data resolve.
        _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
        resolution = max(step, np.diff(distinct).min())
        probabilities = np.maximum((counts[inverse] - 1) / (len(codes) - 1), 1 / (1 + 2 * iqr / resolution))
        ranks = pd.Series(codes[:: 1 + len(codes) // _MAX_CORRELATION_ROWS]).rank()
        ranks = (ranks - ranks.mean()).fillna(0).to_numpy()
        ranks = ranks / (np.linalg.norm(ranks) or 1)
        # Subtract the Gaussian mutual information with the most correlated earlier column.
        max_r_squared = np.square(np.reshape(previous_ranks, (-1, len(ranks))) @ ranks).max(initial=0)
        shared_bits = -np.log2(max(1 - max_r_squared, np.finfo(float).eps)) / 2
        previous_ranks.append(ranks)
        bits = np.maximum(-np.log2(probabilities) - shared_bits, 0)
        yield _QuantizedColumn(name, step, codes, np.where(np.isnan(codes), 0, bits))


def _split_blocks(columns: Iterable[_QuantizedColumn]) -> list[list[_QuantizedColumn]]:
    """Close a block once its mean information reaches `_BLOCK_BITS`. A remainder joins the last block."""
    blocks: list[list[_QuantizedColumn]] = []
    pending: list[_QuantizedColumn] = []
    pending_bits = 0.0
    for column in columns:
        pending.append(column)
        pending_bits += column.bits.mean()
        if pending_bits >= _BLOCK_BITS:
            blocks.append(pending)
            pending = []
            pending_bits = 0.0
            if len(blocks) == _MAX_BLOCK_COUNT:
                break
    if blocks:
        return [*blocks[:-1], blocks[-1] + pending]
    return [pending] if pending else []
