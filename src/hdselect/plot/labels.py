"""Labels that are shortened to fit a figure, and remain distinct."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import takewhile

MAX_LABEL_WIDTH = 40
"""In the character widths of `estimate_text_width`. Heuristic: full names against the width left for the plot."""

# Characters kept before the first difference between two names. Heuristic: context against width.
_CONTEXT_LENGTH = 4
# The names among which words are counted. It bounds the time, and affects only which words a label keeps.
_MAX_COUNTED_NAMES = 5000
_WORD_PATTERN = re.compile(r"(?:[^\W_]|__)+(?:[^\w(\[]|_)*|[(\[][^\W_]*[^\w(\[]*|.")


class VariableNames:
    """All variables of a report, best first, from which a shortened label must single out one."""

    def __init__(self, names: Sequence[str], display_names: Mapping[str, str]) -> None:
        self._names = names
        self.display_names = display_names
        """The text that replaces a name, such as "TP53 (201746_at)"."""

    @cached_property
    def ranks(self) -> dict[str, int]:
        """The rank of each variable, from 1, by its name."""
        return {name: rank for rank, name in enumerate(self._names, start=1)}

    @cached_property
    def _texts(self) -> list[str]:
        return [" ".join(self.display_names.get(name, name).split()) for name in self._names]

    def count_containing(self, word: str) -> int:
        """Return how many of some evenly spaced variables have `word` in their text."""
        return sum(word in text for text in self._texts[:: 1 + len(self._texts) // _MAX_COUNTED_NAMES])

    def find_matches(self, label: str) -> list[str]:
        """Return the texts of the variables that `label` could stand for."""
        longest_fragment = max(label.split("…"), key=len)
        return [text for text in self._texts if longest_fragment in text and _matches_label(text, label)]


_variable_names: ContextVar[VariableNames | None] = ContextVar("variable_names", default=None)


@contextmanager
def set_variable_names(variable_names: VariableNames | None) -> Iterator[None]:
    """Within this block, every plot uses the display names of `variable_names`, and labels that identify one."""
    token = _variable_names.set(variable_names)
    try:
        yield
    finally:
        _variable_names.reset(token)


def _estimate_character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":  # Wide or full-width.
        return 2.2
    if character in "MWm…":
        return 1.8
    return 1.3 if character.isupper() else 1.0


def estimate_text_width(text: str) -> float:
    """Estimate the rendered width of `text`, in widths of a typical lower-case character."""
    return sum(map(_estimate_character_width, text))


def shorten_labels(names: Iterable[object], max_width: float = MAX_LABEL_WIDTH) -> list[str]:
    """Return a label for each of `names`, at most `max_width` wide. Distinct names get distinct labels.

    A long name first loses the words that it shares with most others, and then its middle. Within
    `set_variable_names`, a variable's label fits no other variable either, whether that is among `names` or not.
    """
    variables = _variable_names.get()
    display_names = variables.display_names if variables else {}
    input_names = [str(name) for name in names]
    texts = {name: _normalize_whitespace(display_names.get(name, name)) for name in input_names}
    words = {name: _WORD_PATTERN.findall(text) for name, text in texts.items()}
    word_counts = Counter(word for name_words in words.values() for word in set(map(_strip_separators, name_words)))
    labels = {name: _elide_common_words(words[name], word_counts, max_width) for name in texts}
    for colliding_names in _find_collisions(labels):
        characters_by_position = zip(*(texts[name] for name in colliding_names), strict=False)
        common_prefix = takewhile(lambda characters: len(set(characters)) == 1, characters_by_position)
        start = max(0, len(list(common_prefix)) - _CONTEXT_LENGTH)
        for name in colliding_names:
            prefix = _truncate_end(texts[name][:start], max_width / 4)
            ellipsis = "…" if len(prefix) < start else ""
            labels[name] = _truncate_middle(prefix + ellipsis + texts[name][start:], max_width, 0.75)
    for name, text in texts.items():
        if variables and labels[name] != text and name in variables.ranks:
            labels[name] = _disambiguate_label(labels[name], text, variables.ranks[name], variables, max_width)
    collisions = _find_collisions(labels)
    while collisions:
        for number, name in enumerate((name for colliding_names in collisions for name in colliding_names), start=1):
            labels[name] = f"{_truncate_middle(labels[name], max_width - 6)} [{number}]"
        collisions = _find_collisions(labels)
    return [labels[name] for name in input_names]


def shorten_label(name: object, max_width: float = MAX_LABEL_WIDTH) -> str:
    """Return the label of a single name, such as the outcome's. For names shown together, use `shorten_labels`."""
    return shorten_labels([name], max_width)[0]


def _matches_label(text: str, label: str) -> bool:
    """Return whether `text` fits `label`, in which an ellipsis stands for any characters."""
    first, *fragments = label.split("…")
    if not fragments:
        return text == label
    if not text.startswith(first):
        return False
    position = len(first)
    for fragment in fragments[:-1]:
        start = text.find(fragment, position)
        if start < 0:
            return False
        position = start + len(fragment)
    return text[position:].endswith(fragments[-1])


def _disambiguate_label(label: str, text: str, rank: int, variables: VariableNames, max_width: float) -> str:
    """Return `label` if it fits only `text`; else a label of the words that tell `text` apart; else one with `rank`."""
    if len(variables.find_matches(label)) <= 1:
        return label
    words = _WORD_PATTERN.findall(text)
    is_kept = [False] * len(words)

    def join_kept(added_index: int) -> str:
        parts = [word if is_kept[index] or index == added_index else "…" for index, word in enumerate(words)]
        return _join_parts(parts)

    counts = [variables.count_containing(_strip_separators(word)) for word in words]
    # Of equally rare words the later tends to be the more specific, as in a taxonomy.
    rarest_first = sorted(range(len(words)), key=lambda index: (counts[index], -index))
    matches = variables.find_matches(join_kept(rarest_first[0]))
    is_kept[rarest_first[0]] = True
    for index in rarest_first[1:]:
        remaining = [match for match in matches if _matches_label(match, join_kept(index))]
        if len(remaining) < len(matches):
            is_kept[index], matches = True, remaining
    if len(matches) > 1 or estimate_text_width(join_kept(-1)) > max_width:
        suffix = f" [rank {rank}]"
        return _truncate_middle(join_kept(-1), max_width - estimate_text_width(suffix)) + suffix
    for index in rarest_first:  # Any width that is left gives context.
        if estimate_text_width(join_kept(index)) > max_width:
            break
        is_kept[index] = True
    return join_kept(-1)


def _join_parts(parts: Iterable[str]) -> str:
    """Join words and ellipses, with one ellipsis for a run of them and the separators before it."""
    return re.sub(r"[\s;,|_]*…+", "…", "".join(parts))


def _normalize_whitespace(text: str) -> str:
    """Collapse whitespace and control characters, which an SVG file cannot contain, to single spaces."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", text).split())


def _strip_separators(word: str) -> str:
    """Remove the trailing punctuation and whitespace of `word`."""
    return re.sub(r"[\W_]+$", "", word)


def _find_collisions(labels: Mapping[str, str]) -> list[list[str]]:
    """Return each group of names that share a label in `labels`, a mapping from name to label."""
    names_by_label = defaultdict(list)
    for name, label in labels.items():
        names_by_label[label].append(name)
    return [colliding_names for colliding_names in names_by_label.values() if len(colliding_names) > 1]


def _elide_common_words(words: list[str], word_counts: Mapping[str, int], max_width: float) -> str:
    """Join `words`, replacing the most frequent by `word_counts` with an ellipsis until the label fits `max_width`."""
    label_parts = list(words)
    label = "".join(words)
    frequencies = [word_counts[stem] if stem else 1 for stem in map(_strip_separators, words)]
    for index in sorted(range(len(words)), key=lambda index: -frequencies[index]):
        # A prefix that the names share is removed whole, so that the labels start the same way.
        is_shared_prefix = index > 0 and set(label_parts[:index]) == {"…"} and frequencies[index] == frequencies[0]
        if (estimate_text_width(label) <= max_width and not is_shared_prefix) or frequencies[index] == min(frequencies):
            break
        label_parts[index] = "…"
        label = _join_parts(label_parts)
    return _truncate_middle(label, max_width)


def _truncate_end(text: str, max_width: float) -> str:
    """Return the longest prefix of `text` that is at most `max_width` wide."""
    text = text[: int(max_width)]
    while estimate_text_width(text) > max_width:
        text = text[:-1]
    return text


def _truncate_middle(text: str, max_width: float, prefix_proportion: float = 0.5) -> str:
    """Replace the middle of `text` by an ellipsis to fit `max_width`, of which the prefix gets `prefix_proportion`."""
    if estimate_text_width(text) <= max_width:
        return text
    prefix = _truncate_end(text, (max_width - estimate_text_width("…")) * prefix_proportion)
    suffix = _truncate_end(text[::-1], max_width - estimate_text_width(f"{prefix}…"))[::-1]
    return f"{prefix.rstrip('… ')}…{suffix.lstrip('… ')}"
