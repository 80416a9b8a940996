"""scikit-learn transformers that normalise raw assay data, with parameters fitted on the training samples only.

`--prepare counts` is `Counts()`, and so on. Each accepts NaN as a missing value, and transforms a sample
independently of the other samples in X.
"""

from typing import Any

import numpy as np

from hdselect.preprocessing.base import Preparation
from hdselect.preprocessing.counts import Counts
from hdselect.preprocessing.intensities import Intensities
from hdselect.preprocessing.log2 import Log2
from hdselect.preprocessing.microbiome import Microbiome
from hdselect.preprocessing.spectra import Spectra

__all__ = ["Counts", "Intensities", "Log2", "Microbiome", "Preparation", "Spectra", "restore"]

PREPARATIONS: dict[str, type[Preparation]] = {
    transformer_class.name: transformer_class for transformer_class in (Counts, Microbiome, Intensities, Spectra, Log2)
}


def restore(state: dict[str, Any]) -> Preparation:
    """Rebuild a fitted transformer from its `state()`. No code is stored or run.

    Parameters
    ----------
    state : dict

    Returns
    -------
    Preparation
    """
    transformer = PREPARATIONS[state["name"]](**state["parameters"])
    transformer.__dict__.update({name: value for name, value in state.items() if name.endswith("_")})
    if "feature_names_in_" in state:
        transformer.feature_names_in_ = np.array(state["feature_names_in_"], dtype=object)
    return transformer
