"""Parse the `prepare` option into one assay transformer per feature table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hdselect.core import inputs
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io.messages import format_count, format_list

if TYPE_CHECKING:
    from hdselect.preprocessing import Preparation

type PrepareEntry = str | Preparation | tuple[str, str | Preparation]
"""A transformer or its name, optionally paired with the name of its table."""


def resolve_preparations(
    prepare: Sequence[PrepareEntry],
    table_names: list[str],
    file_names: list[str],
    steps: str | None,
    wavelengths: str | None,
) -> list[Preparation | str | None]:
    """Return for each table a transformer, "none", or None if `prepare` does not cover it.

    `prepare` has one entry for all tables, or one for each in order. NAME=VALUE applies to the table with that name or
    file name. `steps` and `wavelengths` configure "spectra".
    """
    entries = [item for entry in prepare for item in (entry.split(",") if isinstance(entry, str) else [entry])]
    named: list[tuple[str, str | Preparation]] = []
    positional: list[str | Preparation] = []
    for entry in entries:
        if isinstance(entry, tuple):
            named.append(entry)
        elif isinstance(entry, str) and "=" in entry:
            table_name, _, preparation_name = entry.rpartition("=")
            named.append((table_name, preparation_name))
        else:
            positional.append(entry)
    n_tables = len(table_names)
    if len(positional) not in (0, 1, n_tables):
        raise InputError(
            f"{format_parameter_name('prepare')} names {len(positional)} preparations for "
            f"{format_count(n_tables, 'table')}."
        )
    choices: list[Preparation | str | None] = [
        positional[index % len(positional)] if positional else None for index in range(n_tables)
    ]
    for name, value in named:
        name = name.strip()
        if name not in (*table_names, *file_names):
            raise InputError(
                f"{format_parameter_name('prepare')}: no table is called {name!r}; there are "
                f"{format_list(table_names)}."
            )
        choices[(table_names if name in table_names else file_names).index(name)] = value
    choices = [choice.strip().lower() if isinstance(choice, str) else choice for choice in choices]
    if (steps or wavelengths) and "spectra" not in choices:
        raise InputError(
            f"{format_parameter_name('steps' if steps else 'wavelengths')} needs {format_option('prepare', 'spectra')}."
        )
    return [_create_transformer(choice, steps, wavelengths) for choice in choices]


def _create_transformer(
    choice: Preparation | str | None, steps: str | None, wavelengths: str | None
) -> Preparation | str | None:
    """Return the transformer that `choice` names. None, "none" and a transformer are returned unchanged."""
    if choice in (None, "none"):
        return choice
    from hdselect.preprocessing import PREPARATIONS, Spectra  # Deferred, since it imports scikit-learn.

    if type(choice) in PREPARATIONS.values():
        return choice
    inputs.check_choice("prepare", choice, [*PREPARATIONS, "none"])
    return Spectra(steps, wavelengths=wavelengths) if choice == "spectra" else PREPARATIONS[str(choice)]()
