"""Value labels: columns of numeric codes with text labels, as SPSS, Stata, SAS and R store them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from hdselect.io import cells

_NONRESPONSE = (
    r"(system |user )?missing( values?| data)?|(refused|declined|prefer not)( to (answer|say))?|(don.?t|do not) know|"
    r"unknown|unsure|inapplicable|dk|n/?a|no (answer|response|data|information)|not (answered|asked|assessed|recorded|"
    r"measured|done|known|sure|stated|specified|reported|available|applicable|evaluated|evaluable|ascertained)"
)
# A label may repeat its code, and combine several reasons: "9. Unknown/refused".
_NONRESPONSE_LABEL = re.compile(rf"(-?\d+\W+)?({_NONRESPONSE})(( ?[/,] ?| or )({_NONRESPONSE}))*", re.IGNORECASE)


@dataclass(frozen=True)
class CategoryLevels:
    """The categories that a file declares for a column."""

    codes: dict[str, float]
    """The code of each label, in the file's order."""
    has_reference_level: bool = False
    """Whether the first level is a deliberate reference: it is coded 0, or the order is not alphabetical."""
    is_ordered: bool = False
    has_explicit_codes: bool = False
    """Whether the codes were entered as data, as with value labels, and are not only a factor's indices."""

    @classmethod
    def from_dtype(cls, dtype: pd.CategoricalDtype) -> Self:
        """Return the levels of a categorical `dtype`, coded from 1 as in an R factor."""
        labels = [cells.format_cell(label) for label in dtype.categories]
        is_alphabetical = labels in (sorted(labels), sorted(labels, key=str.casefold))
        codes = {label: float(code) for code, label in enumerate(labels, 1)}
        return cls(codes, dtype.ordered or not is_alphabetical, dtype.ordered)


def apply_value_labels(values: pd.Series, labels: Mapping[Any, str]) -> tuple[pd.Series, CategoryLevels | None]:
    """Replace the codes in `values` by their `labels`, and return the column and its levels.

    Non-response codes become missing. If any other value lacks a label of its own, the labels only annotate a numeric
    scale, and the codes stay. The levels are None then, and for text codes, whose dtype becomes categorical.
    """
    labels = {code: label.strip() for code, label in labels.items()}
    values = values.mask(values.isin([code for code, label in labels.items() if _is_nonresponse(label)]))
    observed = values.dropna()
    if not observed.isin(list(labels)).all() or observed.map(labels).nunique() < observed.nunique():
        missing_tokens = cells.NUMERIC_MISSING_TOKENS - {"none"}
        missing_codes = [code for code, label in labels.items() if label.lower() in missing_tokens]
        return values.mask(values.isin(missing_codes)), None
    if values.dtype.kind not in "fiu":
        return values.map(labels).astype("category"), None
    codes = {labels[code]: float(code) for code in sorted(set(observed))}
    return values.map(labels), CategoryLevels(
        codes, has_reference_level=min(codes.values(), default=1) == 0, has_explicit_codes=True
    )


def remove_nonresponse_levels(values: pd.Series) -> pd.Series:
    """Return categorical `values` with levels such as Unknown as missing, if the levels are ordered."""
    if not values.cat.ordered:
        return values
    return values.cat.remove_categories([level for level in values.cat.categories if _is_nonresponse(str(level))])


def normalize_dictionaries(frame: pd.DataFrame) -> pd.DataFrame:
    """Sort the levels of the unordered categorical columns of `frame`, which Arrow and AnnData store in any order."""
    for index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            levels = dtype.categories if dtype.ordered else sorted(dtype.categories)
            frame.isetitem(index, remove_nonresponse_levels(frame.iloc[:, index].cat.reorder_categories(levels)).array)
    return frame


def _is_nonresponse(label: str) -> bool:
    return bool(label) and (cells.is_missing(label) or _NONRESPONSE_LABEL.fullmatch(label) is not None)
