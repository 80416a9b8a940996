"""Parse a survival outcome, and detect unused columns that indicate delayed entry or censoring."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.inputs import COMPETING_COLUMN
from hdselect.core.outcomes import Survival
from hdselect.core.outcomes.survival import MIN_EVENTS
from hdselect.data.inference.column_types import format_value_counts
from hdselect.data.options import DatasetOptions
from hdselect.data.outcome import (
    CENSORED_TOKENS,
    EVENT_TOKENS,
    FALSE_TOKENS,
    TRUE_TOKENS,
    ParsedOutcome,
    resolve_event_levels,
)
from hdselect.data.status_codes import CENSORED, COMPETING, EVENT, StatusCodes, classify_status, count_event_kinds
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io import cells, column_lookup
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable
from hdselect.io.value_labels import CategoryLevels

_NO_EVENT_SUBSTRINGS = ("alive", "living", "survived", "survivor", "survives", "surviving", "cens", "cnsr", "free")
_SURVIVAL_TOKENS = {"survival", "surv", "survive"}
_ENDPOINT_TOKENS = _SURVIVAL_TOKENS | {"os", "pfs", "dfs", "dss", "rfs", "efs", "dmfs", "pfi", "dfi", "overall"}
_TIME_TOKENS = {"time", "t", "futime", "survtime", "stime", "tte", "days", "weeks", "months", "years", "duration"}
_TIME_TOKENS |= {"fu", "follow", "followup"}
_STATUS_TOKENS = {"status", "event", "fustat", "dead", "death", "died", "deceased", "alive", "relapse", "recurrence"}
_STATUS_TOKENS |= {"censor", "censored", "censoring", "cens", "cnsr"}
_STATUS_QUALIFIER_TOKENS = {"vital", "is", "ind", "indicator", "flag", "observed", "occurred", "e"}
_ENTRY_TOKENS = {"entry", "enter", "start", "tstart", "truncation", "trunc", "enrolment", "enrollment", "begin"}
_ENTRY_QUALIFIER_TOKENS = (
    _TIME_TOKENS | _ENDPOINT_TOKENS | {"age", "at", "of", "to", "left", "delayed", "study", "day", "month", "year"}
)
_ENTRY_NAMES = (["t", "0"], ["time", "0"])
_MIN_ENTRY_BEFORE_EXIT_FRACTION = 0.95
"""Fraction of entry times that do not exceed the follow-up time. Heuristic: below 1 to allow for typing errors."""
_MAX_AGE = 125

TableColumn = tuple[RawTable, int]


def format_event_counts(y: pd.DataFrame) -> str:
    """Return the numbers of events, of competing events, of censored times and of zero times, as sentences."""
    event_count = int(y["event"].sum())
    counts = [format_count(event_count, "event")]
    competing_count = 0
    if COMPETING_COLUMN in y:
        competing_count = int(y[COMPETING_COLUMN].sum())
        counts.append(f"{competing_count:,} competing")
    text = f"{format_list([*counts, f'{len(y) - event_count - competing_count:,} censored'])}."
    zero_count = int((y["time"] == 0).sum())
    return f"{text} Kept {format_count(zero_count, 'time')} of zero." if zero_count else text


def parse_survival_outcome(
    time: tuple[str, Array],
    event: tuple[str, Array],
    options: DatasetOptions,
    levels: CategoryLevels | None,
    training_codes: StatusCodes,
    notes: list[DataMessage],
) -> ParsedOutcome:
    """Return the survival outcome from `time` and `event`, each a pair of column name and values.

    `training_codes` are those of a saved model for which these are new samples, and otherwise empty.
    """
    time_name, times = time
    event_name, status = event
    labels = cells.map_unique(cells.format_cell, status)
    if options.event_value is None:
        event_levels = _infer_event_levels(event_name, labels)
    else:
        event_levels = resolve_event_levels(event_name, labels, options.event_value, levels)
    codes = classify_status(event_name, labels, event_levels, options.censored_value, levels, training_codes)
    meanings = cells.map_unique(codes.__getitem__, labels)
    y = pd.DataFrame({"time": times, "event": meanings == EVENT})
    if COMPETING in [*codes.values(), *training_codes.values()]:
        y[COMPETING_COLUMN] = meanings == COMPETING
    n_events = int(y["event"].sum())
    if n_events < MIN_EVENTS:
        raise InputError(
            f"Too few events: {n_events}, and a Cox model needs at least {MIN_EVENTS}. "
            f"{event_name} holds {format_value_counts(labels)}."
        )
    notes += _build_status_notes(event_name, codes, y)
    return ParsedOutcome(y, Survival, time_name, status_codes=codes)


def _build_status_notes(name: str, codes: StatusCodes, y: pd.DataFrame) -> list[DataMessage]:
    """Return the notes that say how the values of the column `name` were taken."""
    event_levels, competing, censored = (
        [level for level in codes if codes[level] == meaning] for meaning in (EVENT, COMPETING, CENSORED)
    )
    clauses = [f"{name} = {' or '.join(event_levels)} as the event"]
    if competing:
        clauses.append(f"{' or '.join(competing)} as competing")
    if censored and len(competing + censored) > 1:
        clauses.append(f"{' or '.join(censored)} as censored")
    notes = [DataMessage("event", f"Took {format_list(clauses)}: {format_event_counts(y)}", event_levels)]
    if competing:
        text = (
            "With competing events, hazard ratios are cause-specific, and risks are cumulative incidences. If "
            f"{' or '.join(competing)} does not rule out the event, list it in "
            f"{format_parameter_name('censored_value')} with any other value that means censored."
        )
        notes.append(DataMessage("competing_events", text, competing))
    return notes


def _normalize_status(label: str) -> str:
    """Return `label` in lower case. Of cBioPortal's 1:DECEASED, return the text if it is known, or else the code."""
    code, _, token = label.lower().partition(":")
    return token if token in EVENT_TOKENS | CENSORED_TOKENS else code


def _infer_event_levels(name: str, labels: Array) -> list[str]:
    """Return the labels that denote the event. Raise `InputError` if the labels or the column `name` are ambiguous."""
    status_by_label = {label: _normalize_status(label) for label in sorted(set(labels))}
    if not set(status_by_label.values()) <= EVENT_TOKENS | CENSORED_TOKENS:
        raise InputError(
            f"{name} holds {format_value_counts(labels)}. Say which value marks the event with "
            f"{format_option('event_value')}."
        )
    events = [label for label, status in status_by_label.items() if status in EVENT_TOKENS]
    if count_event_kinds(events) > 1:
        raise InputError(
            f"{name} holds more than one kind of event: {format_value_counts(labels)}. Name the one to study, as in "
            f"{format_option('event_value', events[-1])}, and the others compete with it; or give "
            f"{format_option('event_value', ','.join(events))} for the time to any of them."
        )
    if set(status_by_label.values()) <= TRUE_TOKENS | FALSE_TOKENS and _may_mean_no_event(name):
        true_label = events[0] if events else "1"
        false_label = next((label for label in status_by_label if label not in events), "0")
        raise InputError(
            f"In a column named {name}, {true_label} may mean that there was no event. If so, give "
            f"{format_option('event_value', false_label)}; if {true_label} marks the event, give "
            f"{format_option('event_value', true_label)}."
        )
    return events


def _may_mean_no_event(name: str) -> bool:
    """Return whether a true value in the column `name` may denote censoring, as in "alive" or "event_free"."""
    tokens = set(column_lookup.split_words(name))
    if tokens & {"event", "death"} and not tokens & {"free", "no"}:
        return False
    is_bare_survival = bool(tokens & _SURVIVAL_TOKENS) and "status" not in tokens
    return is_bare_survival or "no" in tokens or any(part in name.lower() for part in _NO_EVENT_SUBSTRINGS)


def check_no_delayed_entry(times: Array, unused_columns: Iterable[TableColumn]) -> None:
    """Raise `InputError` if an unused column holds entry times. The Cox model does not support left truncation."""
    for table, column in unused_columns:
        name = table.names[column]
        tokens = column_lookup.split_words(name)
        if tokens in _ENTRY_NAMES or (
            _ENTRY_TOKENS.intersection(tokens) and _ENTRY_TOKENS.union(_ENTRY_QUALIFIER_TOKENS).issuperset(tokens)
        ):
            entry_times = table.numbers[:, column]
            if "age" in tokens and np.fmax.reduce(entry_times) <= _MAX_AGE < times.max():
                continue  # An age in years, beside times in another unit.
            is_observed = ~np.isnan(entry_times)
            if (entry_times > 0).any() and (
                entry_times[is_observed] <= times[is_observed]
            ).mean() >= _MIN_ENTRY_BEFORE_EXIT_FRACTION:
                raise InputError(
                    f"{name} of {table.source} looks like a time of entry, but the Cox model here has everyone at "
                    f"risk from time 0. Use the time since entry as the outcome or, if all were at risk from 0, give "
                    f"{format_option('keep', name)} or {format_option('exclude', name)}."
                )


def check_no_event_column(name: str, values: Array, unused_columns: Iterable[TableColumn]) -> None:
    """Raise `InputError` if the continuous outcome `name` is a follow-up time with an unused event column.

    Regression on such times would treat censored samples as events.
    """
    outcome_tokens = set(column_lookup.split_words(name))
    if not _is_follow_up_name(outcome_tokens) or values.min() < 0:
        return
    shared_token_counts = {}
    for table, column in unused_columns:
        tokens = set(column_lookup.split_words(table.names[column]))
        is_status = (
            tokens & (_STATUS_TOKENS | (outcome_tokens & _ENDPOINT_TOKENS))
            and tokens <= _STATUS_TOKENS | _STATUS_QUALIFIER_TOKENS | _ENDPOINT_TOKENS | outcome_tokens
        )
        if is_status and _has_event_labels(table.get_text(column)):
            shared_token_counts[table.names[column]] = len(tokens & outcome_tokens)
    if shared_token_counts:
        status_name = max(shared_token_counts, key=shared_token_counts.__getitem__)
        raise InputError(
            f"{name} looks like a follow-up time, with {status_name} saying how it ended. For survival, give "
            f"{format_option('event', status_name)}; if no time is censored, give "
            f"{format_option('kind', 'continuous')}."
        )


def _is_follow_up_name(tokens: set[str]) -> bool:
    """Return whether a name's `tokens` denote follow-up, as in OS_months or days_to_death but not reaction_time."""
    if tokens & (_ENDPOINT_TOKENS - {"overall"} | {"fu", "follow", "followup"}):
        return "age" not in tokens
    words = {token for token in tokens if not token.isdigit()}
    is_time_to_event = bool(words & (_STATUS_TOKENS | EVENT_TOKENS | {"to", "observation", "observed"}))
    return bool(words & _TIME_TOKENS) and (is_time_to_event or words <= _TIME_TOKENS | {"in", "overall"})


def _has_event_labels(labels: Array) -> bool:
    statuses = {_normalize_status(label) for label in set(labels) if not cells.is_missing(label)}
    return len(statuses) > 1 and (
        statuses <= {"0", "1", "2"} or bool(statuses & (EVENT_TOKENS | CENSORED_TOKENS) - {"0", "1"})
    )
