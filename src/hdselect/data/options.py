"""The options that specify a data set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from hdselect.core import inputs
from hdselect.data.assay_options import PrepareEntry, resolve_preparations
from hdselect.data.layouts import are_matrix_files
from hdselect.errors import InputError
from hdselect.io.cells import format_cell
from hdselect.io.options import NamedDataFrame, ReaderOptions, TableSource

if TYPE_CHECKING:
    from hdselect.preprocessing import Preparation

_SOURCE_FIELDS = ("data", "more_data", "data_names", "matrix_files", "samples", "annotation", "files")
_ALIASES = {"positive": "event_value", "sheet": "object"}
ROLE_OPTIONS = {
    "outcome": "values",
    "covariates": "values",
    "event": "values",
    "groups": "labels",
    "strata": "labels",
    "weights": "weights",
}
"""How to parse the columns of each option that assigns a role. A new role needs an entry here and its field."""


@dataclass(frozen=True, kw_only=True)
class DatasetOptions:
    """The files and columns that form a data set. The field names are public keywords and keys of saved files."""

    data: TableSource
    more_data: Sequence[TableSource] = ()
    """Further feature tables, which are joined to the first."""
    data_names: Sequence[str] = ()
    """The name of each feature table. By default it is derived from the file name."""
    matrix_files: Sequence[Path] = ()
    """The files that hold one connectivity matrix per sample. `data` is the first of them."""
    outcome: Sequence[str] = ()
    samples: Sequence[TableSource] = ()
    covariates: Sequence[str] = ()
    exclude: Sequence[str] = ()
    event: str | None = None
    event_value: str | None = None
    censored_value: str | None = None
    groups: str | None = None
    strata: str | None = None
    harmonize: bool | None = None
    treatment: str | None = None
    weights: str | None = None
    id_length: int | None = None
    missing: str = "median"
    categorical: Sequence[str] = ()
    keep: Sequence[str] = ()
    kind: str | None = None
    numeric: Sequence[str] = ()
    below_limit: Sequence[str] = ()
    by_order: bool | None = None
    independent: bool | None = None
    keep_wild: bool | None = None
    tissue: str | None = None
    prepare: Sequence[PrepareEntry] = ()
    steps: str | None = None
    wavelengths: str | None = None
    where: Sequence[str] = ()
    annotation: Sequence[TableSource] = ()
    files: ReaderOptions = field(default_factory=ReaderOptions)

    def __post_init__(self) -> None:
        if self.id_length is not None:
            inputs.check_count("id_length", self.id_length)
        inputs.check_choice("missing", self.missing, ("median", "drop", "refuse"))
        inputs.check_choice("kind", self.kind or "classes", ("continuous", "ordinal", "classes"))
        inputs.check_choice("tissue", self.tissue or "all", ("tumour", "normal", "all"))
        inputs.check_choice("decimal", self.files.decimal or ".", (".", ","))
        _ = self.preparations  # Validates `prepare` before any file is read.

    @property
    def feature_sources(self) -> list[TableSource]:
        """The sources of all feature tables."""
        return [self.data, *self.more_data]

    @property
    def names_by_role(self) -> dict[str, Sequence[str]]:
        """The column names or patterns that each of `ROLE_OPTIONS` gives."""
        requested = {role: getattr(self, role) or [] for role in ROLE_OPTIONS}
        return {role: [names] if isinstance(names, str) else names for role, names in requested.items()}

    @property
    def role_names(self) -> list[str]:
        """The column names or patterns of all roles."""
        return [name for names in self.names_by_role.values() for name in names]

    @cached_property
    def prefixes(self) -> list[str]:
        """The prefix of each feature table's column names, which is empty if there is only one table."""
        if not self.more_data:
            return [""]
        return [f"{name}:" for name in self.data_names or _derive_table_names(self.feature_sources)]

    @cached_property
    def preparations(self) -> list[Preparation | str | None]:
        """For each feature table: a transformer, "none", or None if `prepare` does not cover it."""
        if self.more_data:
            table_names = [prefix.removesuffix(":") for prefix in self.prefixes]
        else:
            table_names = _derive_table_names([self.data])
        file_names = [source.name for source in self.feature_sources]
        return resolve_preparations(self.prepare, table_names, file_names, self.steps, self.wavelengths)

    def with_categorical_covariate(self, column: str) -> Self:
        """Return a copy that also reads `column`, as a covariate whose values are labels."""
        return replace(self, covariates=[*self.covariates, column], categorical=[*self.categorical, column])

    def select_table(self, prefix: str) -> Self:
        """Return a copy with `exclude` restricted to the feature table with `prefix`, and that prefix removed."""
        if not self.more_data:
            return self
        names = [name.strip() for entry in self.exclude for name in entry.split(",")]
        names = [name for name in names if name.startswith(prefix) or not name.startswith(tuple(self.prefixes))]
        return replace(self, exclude=[name.removeprefix(prefix) for name in names])

    @classmethod
    def from_arguments(cls, data: Any, samples: Any = None, **keywords: Any) -> Self:
        """Convert the arguments of `read`: paths or DataFrames, one name or a list, and None for the default."""
        values = {_ALIASES.get(name, name): value for name, value in keywords.items() if value is not None}
        if isinstance(values.get("encoding"), list | tuple):
            values["encoding"] = ",".join(values["encoding"])
        prepare = values.get("prepare", ())
        values["prepare"] = _convert_to_list(list(prepare.items()) if isinstance(prepare, Mapping) else prepare) or ()
        values["annotation"] = _convert_sources(values.get("annotation"), "annotation") or ()
        if pd.api.types.is_list_like(values.get("censored_value")):
            values["censored_value"] = ",".join(map(format_cell, values["censored_value"]))
        if pd.api.types.is_list_like(values.get("steps")):
            values["steps"] = ",".join(values["steps"] or ())
        if pd.api.types.is_list_like(values.get("wavelengths")):
            from hdselect.preprocessing.spectral_steps import parse_ranges

            ranges = parse_ranges(values["wavelengths"] or ())
            values["wavelengths"] = ",".join(f"{low:g}-{high:g}" for low, high in ranges)
        if isinstance(data, Mapping):
            values["data_names"] = list(data)
            data = list(data.values())
        sources = _convert_sources(data, "data")
        if not sources:
            raise InputError("data must be a path or a DataFrame, or a list of them; got nothing.")
        reader_options = ReaderOptions(**_pop_field_values(values, ReaderOptions))
        own_values = _pop_field_values(values, cls)
        if values:
            name = next(iter(values))
            closest = get_close_matches(name, [spec.name for spec in (*fields(cls), *fields(ReaderOptions))], n=1)
            raise InputError(f"There is no option {name!r}." + "".join(f" Nearest: {match!r}." for match in closest))
        samples = _convert_sources(samples, "samples")
        if "data_names" not in own_values and are_matrix_files(sources, reader_options):
            own_values["matrix_files"] = sources
            sources = sources[:1]
        return cls(data=sources[0], more_data=sources[1:], samples=samples, files=reader_options, **own_values)

    @property
    def settings(self) -> dict[str, Any]:
        """Every option except the tables themselves, by name; None for those that are unset."""
        values = {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.name not in _SOURCE_FIELDS}
        values["prepare"] = [entry if isinstance(entry, str) else repr(entry) for entry in self.prepare] or None
        return {name: None if value == () else value for name, value in (values | asdict(self.files)).items()}


def _pop_field_values(values: dict[str, Any], options_class: Any) -> dict[str, Any]:
    """Remove and return the `values` that are fields of `options_class`, converting names and codes to text."""
    popped = {}
    for spec in fields(options_class):
        if spec.name not in values:
            continue
        value = values.pop(spec.name)
        if spec.type == Sequence[str]:
            items = value if pd.api.types.is_list_like(value) else [value]
            value = [_convert_to_text(item, spec.name) for item in items]
        elif spec.type == str | None:
            value = _convert_to_text(value, spec.name)
        popped[spec.name] = value
    return popped


def _convert_to_text(value: Any, parameter: str) -> str:
    """Return the scalar `value` of `parameter` as text."""
    if pd.api.types.is_list_like(value):
        raise InputError(f"{parameter} takes the name of one column or value, not a {type(value).__name__} of values.")
    return value if isinstance(value, str) else format_cell(value)


def _convert_to_list(value: Any) -> list[Any]:
    """Return a list or tuple as a list, None as an empty list, and anything else as a list of one."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _convert_sources(value: Any, parameter: str) -> list[TableSource]:
    """Convert the `value` of `parameter`, which is one table or a list of them, to sources."""
    tables = _convert_to_list(value)
    return [
        _convert_source(table, parameter if len(tables) == 1 else f"{parameter}[{index}]")
        for index, table in enumerate(tables)
    ]


def _convert_source(value: Any, name: str) -> TableSource:
    """Convert a path, DataFrame, Series or object with `to_pandas` to a source. Messages call a frame `name`."""
    if isinstance(value, str | PathLike):
        return Path(value).expanduser()
    table = value.to_pandas() if hasattr(value, "to_pandas") else value
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(f"{name} must be a path or a DataFrame; got {type(value).__name__}.")
    return NamedDataFrame(name, pd.DataFrame(table))


def _derive_table_names(sources: Sequence[TableSource]) -> list[str]:
    """Return unique names for `sources`: their stems, else their directories, else their file names, else data1, ..."""
    paths = [source if isinstance(source, Path) else Path(f"data{n}") for n, source in enumerate(sources, 1)]
    for names in (
        [re.sub(r"^.*::|(\.[A-Za-z]\w*)?(\.(gz|bz2|xz))?$", "", path.name) for path in paths],
        [path.absolute().parent.name for path in paths],
        [path.name for path in paths],
    ):
        if all(names) and len(set(names)) == len(names):
            return names
    if len({path.absolute() for path in paths}) < len(paths):
        raise InputError(f"A table of predictors is given twice: {', '.join(map(str, paths))}.")
    return [f"data{index + 1}" for index in range(len(paths))]
