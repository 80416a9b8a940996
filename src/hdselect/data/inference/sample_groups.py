"""Infer groups of dependent samples. Replicates that are treated as independent inflate significance."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse, special

from hdselect.arrays import Array
from hdselect.data.inference.identifiers import (
    FAMILY_NAMES,
    find_subject_columns,
    read_group_labels,
    screen_label_columns,
)
from hdselect.data.join.keys import truncate_ids
from hdselect.data.options import DatasetOptions
from hdselect.errors import InputError, defer_error, format_option, format_parameter_name
from hdselect.io import cells
from hdselect.io.id_names import is_id_name
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

_TCGA_BARCODE_PATTERN = re.compile(r"(TCGA[-._]\w\w[-._]\w{4})[-._]([01])\d.*", re.IGNORECASE)
# Parts of an ID that may number replicates: the last field, all but the first, the first, a letter, or "rep2".
_REPLICATE_AFFIX_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (r"[\W_]+[^\W_]+\W?$", r"[\W_].*", r"^[^\W_]+[\W_]+", r"(?<=\d)[a-z]+\d*$", r"rep\d+$")
]
_MIN_GROUP_COUNT = 5
"""Groups needed to infer replicates. Heuristic: fewer are more likely batches or classes."""
_MAX_GROUP_SIZE = 12
"""Bounds the mean size of inferred replicate groups. Heuristic: larger ones are more likely batches."""
_GROUPING_ALPHA = 0.01
"""Significance level for an inferred grouping. Heuristic: trades spurious groups against missed replicates."""
_SCREENED_ID_COUNT = 500
"""IDs on which a pattern is tried before it is applied to all. Heuristic: bounds run time."""
_COMPARED_COLUMN_COUNT = 400
"""Approximate number of columns on which rows are compared. Heuristic: trades precision against run time."""
_MIN_DISTANCE_COLUMNS = 20
"""Columns needed to cluster rows by distance. Heuristic: in fewer dimensions, rows are close by chance."""
_MAX_HALF_PAIR_RATIO = 1.5
"""Duplicates are chance if each half of the columns gives more than this multiple of the equal pairs. Heuristic."""
_MIN_DISTANCE_RATIO = 3
"""Squared distances between unrelated rows exceed those between replicates by this factor. Heuristic."""
_MAX_DISTANCE_ROWS = 3000
"""Bounds the matrix of pairwise distances, whose size is quadratic in the row count."""
_MAX_PERMUTED_ROWS = 500
"""Rows on which the similarity within groups is tested. Heuristic: trades power against run time."""
_PERMUTATION_COUNT = 999

Grouping = tuple[str, Array]
"""The evidence for a grouping, as text, and each row's label; "" for an independent row."""


def infer_groups(
    options: DatasetOptions,
    tables: Sequence[RawTable],
    specified_groups: Array | None,
    used_names: Collection[str],
    predictors: Array | None,
    outcome: Array,
    notes: list[DataMessage],
) -> Array | None:
    """Return each row's group label, or None if all rows are independent. Columns in `used_names` are ignored."""
    data = tables[-1]
    groupings: list[Grouping] = []
    if specified_groups is not None:
        groupings.append((options.groups or "", specified_groups))
    elif options.id_length:
        if data.ids is None:
            raise InputError(
                f"{format_parameter_name('id_length')} needs sample IDs, and {data.source} has none. Name them with "
                f"{format_option('id')}."
            )
        groupings.append(
            (f"the first {options.id_length} characters of the IDs", truncate_ids(data.ids, options.id_length))
        )
    specified_count = len(groupings)
    if not options.independent:
        if specified_groups is None:
            groupings += find_subject_groupings(tables, used_names)
            if data.ids is not None:
                groupings.append(("repeated IDs", data.ids))
                if barcodes := _parse_tcga_barcodes(data.ids):
                    patients = np.array([barcode[1] for barcode in barcodes], dtype=object)
                    groupings.append(("the patient in the TCGA barcode", patients))
            groupings += _select_supported_groupings(_find_candidate_groupings(tables, used_names), predictors, outcome)
        if predictors is not None:
            groupings.append(("identical predictors", _label_duplicate_rows(predictors)))
            if not any(_has_repeated_label(labels) for _, labels in groupings):
                groupings.append(
                    ("one outcome and nearly the same predictors", _label_by_tied_outcome(predictors, outcome))
                )
                groupings.append(
                    ("like outcomes and nearly the same predictors", _label_by_distance(predictors, outcome))
                )
    groups = np.arange(len(data))
    is_inferred = False
    reasons: list[str] = []
    labels = None
    for position, (reason, values) in enumerate(groupings):
        merged = _merge_groups(groups, values)
        if len(set(merged)) < len(set(groups)):
            labels = values if labels is None else labels
            groups = merged
            reasons += [] if reason in reasons else [reason]
            is_inferred = position >= specified_count
    if labels is None:
        return None
    labels = _label_groups(groups, labels, data)
    sizes = pd.Series(labels).value_counts(sort=False)
    multi_row_sizes = sizes[sizes > 1]
    text = (
        f"{format_count(int(multi_row_sizes.sum()), 'sample')} form {format_count(len(multi_row_sizes), 'group')}, by "
        f"{format_list(reasons)} ({format_list(multi_row_sizes.index.tolist(), 3)}). Each is kept together when "
        "samples are drawn, folded or permuted."
    )
    if is_inferred:
        check_source_count(reasons, labels)
        text += f" If the rows are independent, give {format_option('independent', True)}."
    notes.append(DataMessage("groups", text, multi_row_sizes.index.tolist()))
    return labels


def check_source_count(reasons: list[str], labels: Array) -> None:
    """Raise `InputError` if the inferred `labels` form too few groups to resample. A row without a label is one."""
    sources = pd.unique(labels[labels != ""]).tolist()
    if len(sources) + (labels == "").sum() < _MIN_GROUP_COUNT:
        raise InputError(
            f"By {format_list(reasons)}, the {len(labels):,} rows come from only "
            f"{format_count(len(sources), 'source')} ({format_list(sources)}). Adjust for those with "
            f"{format_option('covariates')}, or keep them together with {format_option('groups')}. If the rows are "
            f"independent, give {format_option('independent', True)}."
        )


def _has_repeated_label(labels: Array) -> bool:
    present = labels[labels != ""]
    return len(set(present)) < len(present)


def _merge_groups(groups: Array, labels: Array) -> Array:
    """Return the group indices after merging all `groups` that share a non-empty label."""
    rows = np.flatnonzero(labels != "")
    codes = pd.factorize(labels[rows])[0]
    if codes.max(initial=-1) + 1 == len(rows):
        return groups
    node_count = len(groups) + len(rows)
    adjacency = sparse.coo_array(
        (np.ones(len(rows)), (groups[rows], len(groups) + codes)), shape=(node_count, node_count)
    )
    return np.asarray(pd.factorize(sparse.csgraph.connected_components(adjacency, directed=False)[1][groups])[0])


def _label_groups(groups: Array, labels: Array, data: RawTable) -> Array:
    """Return each row's group label: the label of the group's first row, or else that row's number."""
    row_names = np.array([f"row {row + 1}" for row in range(len(data))], dtype=object)
    first_rows = np.unique(groups, return_index=True)[1]
    return np.asarray(np.where(labels == "", row_names, labels)[first_rows][groups])


def find_subject_groupings(tables: Sequence[RawTable], used_names: Collection[str]) -> Iterator[Grouping]:
    """Yield the groupings of the subject and family columns that are not among `used_names`."""
    for table in tables:
        for column, labels in find_subject_columns(table).items():
            if table.names[column] not in used_names:
                yield table.names[column], labels


def _find_candidate_groupings(tables: Sequence[RawTable], used_names: Collection[str]) -> Iterator[Grouping]:
    """Yield the groupings that names only suggest: other ID columns, and the stems of the sample IDs."""
    for table in tables:
        for column in screen_label_columns(table):
            name = table.names[column]
            if name not in used_names and (is_id_name(name) or name.lower() in FAMILY_NAMES):
                labels = read_group_labels(table, column)
                if labels is not None:
                    yield name, labels
    ids = tables[-1].ids
    if ids is None or _parse_tcga_barcodes(ids):
        return
    screened_ids = ids[:: max(1, len(ids) // _SCREENED_ID_COUNT)].tolist()
    for pattern in _REPLICATE_AFFIX_PATTERNS:
        stems = [pattern.sub("", sample_id, count=1) for sample_id in screened_ids]
        if len(set(stems)) >= _MIN_GROUP_COUNT and stems != screened_ids:
            stems = [pattern.sub("", sample_id, count=1) for sample_id in ids]
            yield "IDs with one stem and like values", np.array(stems, dtype=object)


def _select_supported_groupings(
    candidates: Iterable[Grouping], predictors: Array | None, outcome: Array
) -> Iterator[Grouping]:
    """Yield the `candidates` within whose groups both `outcome` and `predictors` agree.

    The best supported comes first. A further one must join whole groups, and hold for one row of each: otherwise a
    stem such as the concentration in "1% glucose a" would chain unrelated samples together.
    """
    candidates = [grouping for grouping in candidates if _is_replicate_grouping(grouping[1], outcome)]
    if predictors is not None:
        candidates.sort(key=lambda grouping: -_compute_similarity(grouping[1], predictors, outcome)[0])
    groups = np.arange(len(outcome))
    for reason, labels in candidates:
        rows = np.unique(groups, return_index=True)[1]
        is_nested = (labels == labels[rows][groups]).all()
        if not is_nested or not _is_replicate_grouping(labels[rows], outcome[rows]):
            continue
        if (
            predictors is None
            or _compute_similarity(labels[rows], predictors[rows], outcome[rows])[1] < _GROUPING_ALPHA
        ):
            groups = _merge_groups(groups, labels)
            yield reason, labels


def _compute_similarity(labels: Array, predictors: Array, outcome: Array) -> tuple[float, float]:
    """Return the mean product of the standardised rows that share a label, and its permutation p-value.

    The outcome is regressed out, since a true effect makes the rows of one class similar.
    """
    codes = pd.factorize(labels)[0]
    rows = np.flatnonzero(labels != "")
    rows = rows[np.argsort(codes[rows], kind="stable")][:_MAX_PERMUTED_ROWS]
    first, second = np.nonzero(np.triu(codes[rows, None] == codes[rows], 1))
    if not len(first):
        return 0, 1
    levels = np.unique(outcome[rows])
    is_categorical = len(levels) <= _MIN_GROUP_COUNT
    design = np.column_stack([np.ones(len(rows)), outcome[rows, None] == levels if is_categorical else outcome[rows]])
    values = _standardize_columns(predictors[rows])
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    products = residuals @ residuals.T
    permutations = np.random.default_rng(0).permuted(np.tile(np.arange(len(rows)), (_PERMUTATION_COUNT, 1)), axis=1)
    null_means = np.array([products[order[first], order[second]].mean() for order in permutations])
    observed = products[first, second].mean()
    return float(observed), float(1 + (null_means >= observed).sum()) / (1 + _PERMUTATION_COUNT)


def _standardize_columns(predictors: Array) -> Array:
    """Return about `_COMPARED_COLUMN_COUNT` evenly spaced columns, with mean 0 and standard deviation 1 or 0."""
    values = np.asarray(predictors[:, :: max(1, predictors.shape[1] // _COMPARED_COLUMN_COUNT)], np.float64)
    return np.asarray((values - values.mean(axis=0)) / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1))


def _is_replicate_grouping(labels: Array, outcome: Array) -> bool:
    """Return whether `labels` form many small groups that explain most of the variance of `outcome`, significantly."""
    codes = pd.factorize(labels[labels != ""])[0]
    outcome = outcome[labels != ""]
    sizes = np.bincount(codes)
    n_rows = len(codes)
    n_groups = len(sizes)
    if not _MIN_GROUP_COUNT <= n_groups < n_rows or n_rows > _MAX_GROUP_SIZE * n_groups:
        return False
    within_ss = ((outcome - (np.bincount(codes, outcome) / sizes)[codes]) ** 2).sum()
    total_ss = ((outcome - outcome.mean()) ** 2).sum()
    within_variance = within_ss / (n_rows - n_groups)
    if not within_variance < total_ss / (n_rows - 1) / 2:
        return False
    f_statistic = (total_ss - within_ss) / (n_groups - 1) / max(within_variance, total_ss * 1e-15)
    # A discrete outcome has ties more often than the F test assumes.
    tie_p_value = _compute_tie_probability(outcome) ** (n_rows - n_groups)
    return bool(max(special.fdtrc(n_groups - 1, n_rows - n_groups, f_statistic), tie_p_value) < _GROUPING_ALPHA)


def _compute_tie_probability(values: Array) -> float:
    """Return the probability that two independent draws from `values` are equal."""
    return float(((np.unique(values, return_counts=True)[1] / len(values)) ** 2).sum())


def _label_duplicate_rows(predictors: Array) -> Array:
    """Label duplicate rows, unless discrete or strongly correlated columns could produce them by chance."""
    n_rows, n_columns = predictors.shape
    no_groups = np.full(n_rows, "", dtype=object)
    weights = np.asarray(np.random.default_rng(0).normal(size=n_columns))

    def hash_rows(columns: Array) -> Array:
        digest = np.zeros(n_rows)
        for column in columns:  # A matrix product does not guarantee the same summation order in every row.
            digest += predictors[:, column] * weights[column]
        return np.asarray(pd.factorize(digest)[0])

    def count_equal_pairs(row_codes: Array) -> float:
        sizes = np.bincount(row_codes[is_nonzero])
        return float((sizes * (sizes - 1)).sum() / 2)

    compared_columns = np.unique(np.linspace(0, n_columns - 1, _COMPARED_COLUMN_COUNT).astype(np.intp))
    if hash_rows(compared_columns[:16]).max() == n_rows - 1 or hash_rows(compared_columns).max() == n_rows - 1:
        return no_groups
    full_codes = hash_rows(np.arange(n_columns))
    is_nonzero = np.asarray(predictors.any(axis=1))
    if not count_equal_pairs(full_codes):
        return no_groups
    first_rows = np.unique(full_codes, return_index=True)[1]
    tie_probabilities = [_compute_tie_probability(predictors[first_rows, column]) for column in compared_columns]
    expected_pairs = n_rows**2 / 2 * np.prod(tie_probabilities)
    half_pair_count = min(count_equal_pairs(hash_rows(half)) for half in np.array_split(np.arange(n_columns), 2))
    if expected_pairs > _GROUPING_ALPHA or half_pair_count > _MAX_HALF_PAIR_RATIO * count_equal_pairs(full_codes):
        return no_groups
    return np.where(is_nonzero, np.array([f"row {row + 1}" for row in first_rows], dtype=object)[full_codes], "")


def _label_by_tied_outcome(predictors: Array, outcome: Array) -> Array:
    """Label rows by `outcome`, if rows with equal outcomes are much closer than rows with adjacent outcomes."""
    n_rows, n_columns = predictors.shape
    no_groups = np.full(n_rows, "", dtype=object)
    order = np.argsort(outcome, kind="stable")
    is_tie = np.diff(outcome[order]) == 0
    if (
        min(is_tie.sum(), (~is_tie).sum() / 2, n_columns) < _MIN_GROUP_COUNT
        or n_rows > _MAX_GROUP_SIZE * (~is_tie).sum()
    ):
        return no_groups
    distances = (np.diff(_standardize_columns(predictors)[order], axis=0) ** 2).sum(axis=1)
    # The quantile guards against low-rank data, in which distances vary widely.
    max_distance = min(np.median(distances[~is_tie]) / _MIN_DISTANCE_RATIO, np.quantile(distances[~is_tie], 0.05))
    is_replicate = is_tie & (distances < max_distance)
    if is_replicate.sum() < max(_MIN_GROUP_COUNT, is_tie.sum() / 2):
        return no_groups
    return cells.map_unique(cells.format_cell, outcome)


def _label_by_distance(predictors: Array, outcome: Array) -> Array:
    """Label small clusters of rows, if they cover most rows, are well separated, and explain `outcome`."""
    n_rows, n_columns = predictors.shape
    no_groups = np.full(n_rows, "", dtype=object)
    neighbor_rank = min(_MAX_GROUP_SIZE, n_rows // 3)
    if n_columns < _MIN_DISTANCE_COLUMNS or not 2 * _MIN_GROUP_COUNT <= n_rows <= _MAX_DISTANCE_ROWS:
        return no_groups
    values = _standardize_columns(predictors)
    squared_norms = np.einsum("ij,ij->i", values, values)
    for rows in (np.arange(0, n_rows, 1 + n_rows // 20), np.arange(n_rows)):  # A subset rejects most tables early.
        distances = squared_norms[rows, None] + squared_norms - 2 * values[rows] @ values.T
        reference_distances = np.partition(distances, neighbor_rank, axis=1)[:, neighbor_rank]
        has_distant_reference = reference_distances > np.median(distances, axis=1) / 2
        is_close = (distances < reference_distances[:, None] / _MIN_DISTANCE_RATIO) & has_distant_reference[:, None]
        if (is_close.sum(axis=1) > 1).mean() < 0.5:
            return no_groups
    clusters = sparse.csgraph.connected_components(is_close & is_close.T, directed=False)[1]
    first_rows = np.unique(clusters, return_index=True)[1][clusters]
    labels = np.where(np.bincount(clusters)[clusters] > 1, cells.map_unique("row {}".format, first_rows + 1), "")
    return labels if (labels != "").mean() >= 0.5 and _is_replicate_grouping(labels, outcome) else no_groups


def _parse_tcga_barcodes(ids: Array) -> list[re.Match[str]]:
    """Return the match of each ID as a TCGA sample barcode, or an empty list unless all match."""
    if not _TCGA_BARCODE_PATTERN.fullmatch(ids[0]):
        return []
    barcodes = list(filter(None, map(_TCGA_BARCODE_PATTERN.fullmatch, ids)))
    return barcodes if len(barcodes) == len(ids) else []


def get_other_tissue_mask(data: RawTable, tissue: str | None, model_columns: Sequence[Array]) -> Array:
    """Return a mask of the rows whose TCGA tissue type is not `tissue`.

    If `tissue` is None, a mixture raises `InputError` unless one of `model_columns` separates the tissue types.
    """
    barcodes = [] if data.ids is None else [_TCGA_BARCODE_PATTERN.fullmatch(sample_id) for sample_id in data.ids]
    is_normal = np.array([barcode is not None and barcode[2] == "1" for barcode in barcodes], dtype=bool)
    if tissue in ("tumour", "normal"):
        if not any(barcodes):
            raise InputError(
                f"{format_parameter_name('tissue')} needs TCGA barcodes, such as TCGA-A1-A0SB-01A, as sample IDs."
            )
        return is_normal if tissue == "tumour" else ~is_normal
    if tissue is None and is_normal.any() and not is_normal.all():
        with defer_error():
            _check_tissues_are_modelled(data, is_normal, model_columns)
    return np.zeros(len(data), dtype=bool)


def _check_tissues_are_modelled(data: RawTable, is_normal: Array, model_columns: Sequence[Array]) -> None:
    """Raise `InputError` unless one of `model_columns` has few levels, and separates normal tissues from tumours."""
    for values in model_columns:
        has_few_levels = len(set(values)) <= min(_MAX_GROUP_SIZE, len(values) / 2)
        if has_few_levels and set(values[is_normal]).isdisjoint(values[~is_normal]):
            return
    raise InputError(
        f"By their TCGA barcodes, {data.source} mixes {format_count(int((~is_normal).sum()), 'tumour')} with "
        f"{format_count(int(is_normal.sum()), 'normal tissue')} "
        f"({format_list(data.get_row_labels()[is_normal].tolist(), 2)}). Give "
        f"{format_option('tissue', 'tumour')}, {format_option('tissue', 'normal')} or {format_option('tissue', 'all')}."
    )
