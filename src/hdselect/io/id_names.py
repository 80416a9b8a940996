"""Recognise the names of ID columns, and normalise the spelling of IDs."""

import re
import unicodedata

import numpy as np
import pandas as pd

from hdselect.arrays import Array

_SAMPLE_NOUNS = "sample|patient|subject|subj|participant|specimen|individual|donor|animal|mouse"
_ID_NAME = re.compile(
    rf"(?:.*[\s_.:-])?(?:id|identifier|barcode)|#?[fie]id|mrn|seqn|u?subjid|pt?id|[rsu]id|accession|(?-i:.*[a-z]I[Dd])|"
    rf"#?(?:{_SAMPLE_NOUNS})s?|(?:{_SAMPLE_NOUNS}|case|record|study|row|obs|lab|tube|accession|chart)"
    r"[\s_.-]?(?:id|names?|no\.?|nr|num|number|code|#)",
    re.IGNORECASE,
)


def is_id_name(name: str) -> bool:
    """Return whether `name` denotes an ID column: true for ID, sample_id and Patient, false for the genes ID1, BID."""
    return not name[-1:].isdigit() and _ID_NAME.fullmatch(name) is not None


def normalize_ids(ids: Array) -> Array:
    """Normalise what R, spreadsheets and typing change in `ids`: case, punctuation, a leading X and leading zeros.

    Distinct IDs never merge: if they would, the zeros stay; if they still would, `ids` is returned unchanged.
    """
    lines = re.sub(r"(?m)^X(?=\d)", "", "\n".join(value.replace("\n", " ") for value in ids))
    lines = re.sub(r"[^\w\n]|_", ".", unicodedata.normalize("NFKC", lines).casefold())
    for text in re.sub(r"(?m)^0*(\d+)(\.0)?$", r"\1", lines), lines:
        normalized = np.array(text.split("\n"), dtype=object)
        if len(pd.unique(normalized)) == len(pd.unique(ids)):
            return normalized
    return ids
