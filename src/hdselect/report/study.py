"""The report of `hdselect study`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.plot.style import compute_figure_size
from hdselect.report.content import Figure, ReportContent, Section

if TYPE_CHECKING:
    from hdselect.studies.study import Study


def format_with_errors(table: pd.DataFrame, metric: str) -> pd.Series:
    """Return the column `metric` of `table` as text, with the standard errors of any column `metric`_se."""
    values = table[metric]
    if values.dtype.kind != "f":
        return values.astype(str)
    errors = table.get(f"{metric}_se", pd.Series(np.nan, table.index))
    digits = 1 if values.abs().max() >= 10 else 2
    while digits < 4 and 0 < errors.max() < 10.0**-digits:
        digits += 1
    cells = [
        "-" if np.isnan(value) else f"{value:z.{digits}f}" + ("" if np.isnan(error) else f" ± {error:.{digits}f}")
        for value, error in zip(values, errors, strict=True)
    ]
    return pd.Series(cells, table.index)


def format_study_table(study: Study) -> pd.DataFrame:
    """Return `study.table` as text, with each standard error in the cell of its value."""
    metrics = [name for name in study.table if not name.endswith("_se")]
    return pd.DataFrame({name.replace("_", " "): format_with_errors(study.table, name) for name in metrics})


def build_study_report(study: Study, settings: Mapping[str, str]) -> ReportContent:
    """Return the whole report of `study`, which ran with `settings`."""
    index = study.table.index
    has_numeric_axis = index.nlevels > 1 and index.get_level_values(-1).dtype.kind in "if"
    n_figure_rows = 16 if has_numeric_axis else min(max(len(index), 12), 40)
    caption = f"{study.title}. A bar reaches one standard error to either side of its mark; the table has every value."
    figure = Figure("study", caption, study.draw, compute_figure_size(n_figure_rows))
    return ReportContent(
        title=study.title,
        findings=study.notes,
        sections=[Section("Results", [figure, format_study_table(study)])],
        settings=settings,
    )
