"""Decide which values of a survival status mean the event, a competing event, or censoring."""

import re
from collections.abc import Mapping, Sequence

from hdselect.arrays import Array
from hdselect.data.inference.column_types import format_value_counts, normalize_label
from hdselect.data.outcome import CENSORED_TOKENS, resolve_event_levels
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io.messages import format_list
from hdselect.io.value_labels import CategoryLevels

# These three are saved in model.npz.
EVENT = "event"
COMPETING = "competing"
CENSORED = "censored"

type StatusCodes = Mapping[str, str]
"""Maps each value of the status column to `EVENT`, `COMPETING` or `CENSORED`."""

# The words of one group are synonyms.
_EVENT_WORD_GROUPS = (
    ("dead", "deceased", "died", "death"),
    ("relapse", "relapsed", "recurred", "recurrence", "progressed", "progression"),
    ("transplant", "transplanted", "transplantation"),
    ("discharge", "discharged"),
    ("competing",),
)
_EVENT_WORD = "|".join(word for group in _EVENT_WORD_GROUPS for word in group)
_EVENT_PATTERN = re.compile(rf"\b({_EVENT_WORD})\b")
_NEGATED_EVENT_PATTERN = re.compile(rf"\b((no|non|not|without) ({_EVENT_WORD}|event)|({_EVENT_WORD}|event) free)\b")
_CENSORING_PATTERN = re.compile(
    r"(?<!not )\b(alive|living|cens|censor|censored|censoring|ltfu?|withdrew|withdrawn|withdrawal|drop ?out|"
    r"dropped out|emigrated|los[st] (to )?(follow ?up|fu)|end of (study|follow ?up)|^lost$)\b"
)
_CAUSE_CODES = frozenset("12345678")
"""Beside 0 for censoring, these number the kinds of event. 9, 99 and negative codes often mean "unknown"."""


def classify_status(
    name: str,
    labels: Array,
    event_levels: Sequence[str],
    censored_value: str | None,
    declared_levels: CategoryLevels | None,
    training_codes: StatusCodes,
) -> dict[str, str]:
    """Return the meaning of each of the `labels` of the column `name`. Raise `InputError` if one is unknown.

    `censored_value` decides if it is given. `training_codes` apply if they have the same value for the event.
    """
    event_keys = set(map(normalize_label, event_levels))
    levels = sorted(set(labels))
    other_levels = [level for level in levels if normalize_label(level) not in event_keys]
    codes = dict.fromkeys(levels, EVENT)
    if censored_value is not None:
        censored = resolve_event_levels(name, labels, censored_value, declared_levels, "censored_value")
        if overlap := [level for level in censored if level not in other_levels]:
            raise InputError(
                f"{format_parameter_name('censored_value')} names {format_list(overlap)}, which marks the event."
            )
        censored_keys = set(map(normalize_label, censored))
        return codes | {
            level: CENSORED if normalize_label(level) in censored_keys else COMPETING for level in other_levels
        }

    known_codes = {normalize_label(level): meaning for level, meaning in training_codes.items()}
    if any(known_codes.get(key) != EVENT for key in event_keys):
        known_codes = {}
    inferred_codes = _infer_codes(other_levels, event_levels, declared_levels)
    unknown = []
    for level in other_levels:
        meaning = known_codes.get(normalize_label(level)) or inferred_codes[level]
        if meaning is None:
            unknown.append(level)
        else:
            codes[level] = meaning
    if unknown:
        censored = [level for level in other_levels if codes[level] == CENSORED] or unknown[:1]
        raise InputError(
            f"{name} holds {format_value_counts(labels)}. It is unclear whether {' or '.join(unknown)} means a "
            f"censored time or a competing event. List every value that means censored, as in "
            f"{format_option('censored_value', ','.join(censored))}; any other that "
            f"{format_parameter_name('event_value')} does not list is then a competing event."
        )
    return codes


def count_event_kinds(levels: Sequence[str]) -> int:
    """Return how many different events the `levels` name in words, such as 2 for dead, died and relapse."""
    return len({_find_synonym_group(level) for level in levels} - {None})


def _find_synonym_group(level: str) -> int | None:
    """Return the index in `_EVENT_WORD_GROUPS` of the single word `level`, or None if it is not listed."""
    text = _extract_words(level)
    return next((index for index, group in enumerate(_EVENT_WORD_GROUPS) if text in group), None)


def _extract_words(level: str) -> str:
    """Return the words of `level` in lower case, without any code such as that of 1:DECEASED."""
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", level).lower()))


def _infer_codes(
    levels: Sequence[str], event_levels: Sequence[str], declared_levels: CategoryLevels | None
) -> dict[str, str | None]:
    """Return `COMPETING`, `CENSORED` or None for each of `levels`, none of which marks the event."""
    meanings = {level: _infer_from_words(level) for level in levels}
    event_groups = set(map(_find_synonym_group, event_levels)) - {None}
    synonyms = [level for level in levels if _find_synonym_group(level) in event_groups]
    if len(set(map(normalize_label, levels))) == 1 and not synonyms:
        # Beside a single other value, only an unqualified word such as "death" shows that nobody was censored.
        return {level: CENSORED if _find_synonym_group(level) is None else COMPETING for level in levels}
    numbers = {level: _get_numeric_code(level, declared_levels) for level in levels}
    has_zero = any(number == "0" and meanings[level] != COMPETING for level, number in numbers.items())
    for level, number in numbers.items():
        if meanings[level] is None and has_zero and number == "0":
            meanings[level] = CENSORED
        elif meanings[level] is None and has_zero and level in _CAUSE_CODES:
            meanings[level] = COMPETING
    return meanings | dict.fromkeys(synonyms)


def _get_numeric_code(level: str, declared_levels: CategoryLevels | None) -> str:
    """Return the code behind a value label or before a colon, and otherwise `level`."""
    if declared_levels and declared_levels.has_explicit_codes and level in declared_levels.codes:
        return f"{declared_levels.codes[level]:g}"
    return level.partition(":")[0]


def _infer_from_words(level: str) -> str | None:
    """Return the meaning of the words of `level`; None if they are unknown or conflict, as in "alive with relapse"."""
    text, negation_count = _NEGATED_EVENT_PATTERN.subn("", _extract_words(level))
    text = text.strip()
    is_censored = bool(_CENSORING_PATTERN.search(text)) or text in CENSORED_TOKENS or (negation_count > 0 and not text)
    if is_censored == bool(_EVENT_PATTERN.search(text)):
        return None
    return CENSORED if is_censored else COMPETING
