"""The variables that `label` names in the figures."""

from collections.abc import Sequence

from hdselect.data.dataset import Dataset
from hdselect.errors import InputError, format_option
from hdselect.io.column_lookup import ColumnFinder, build_missing_column_error, split_name_lists
from hdselect.methods.marginal.estimator import Marginal

# More labels would not fit in a figure.
_MAX_LABELLED_VARIABLES = 30


def resolve_labelled_variables(requested: str | Sequence[str] | None, dataset: Dataset) -> tuple[str, ...]:
    """Return the variables that `requested` names, by column name, symbol or marker ID. Raise for an unknown name."""
    if requested is None or not len(requested):
        return ()
    option = format_option("label")
    if dataset.kind not in Marginal.outcome_types:
        raise InputError(f"{option} names points of the volcano plot, which needs a single outcome.")
    names = dataset.X.columns.drop(dataset.covariates).tolist()
    aliases = dataset.labels, dataset.get_marker_ids()
    headers = [names, *([alias.get(name, "") for name in names] for alias in aliases)]
    find_columns = ColumnFinder(headers)
    values = [requested] if isinstance(requested, str) else map(str, requested)
    indices: list[int] = []
    for name in split_name_lists(values, headers):
        matches = find_columns(name)
        if not matches and name in dataset.covariates:
            raise InputError(f"{option} names {name!r}, which is a covariate and so has no point in the figures.")
        if not matches and any(name in assay.input_names for assay in dataset.raw_assays):
            raise InputError(
                f"{option} names {name!r}, which the preparation did not keep, and so has no point in the figures."
            )
        if not matches:
            raise InputError(f"{option}: {build_missing_column_error(name, ['the analysed variables'], headers)}")
        indices += [index for _, index in matches]
    variables = tuple(names[index] for index in dict.fromkeys(indices))
    if len(variables) > _MAX_LABELLED_VARIABLES:
        raise InputError(
            f"{option} matches {len(variables):,} variables, but a figure fits at most {_MAX_LABELLED_VARIABLES} names."
        )
    return variables
