"""Import the optional dependencies that some formats need."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def import_optional(module_name: str, extra: str, path: Path) -> Any:
    """Import `module_name`, or raise an ImportError that names the `extra` to install for reading `path`."""
    try:
        return import_module(module_name)
    except ImportError:
        message = f"Reading {path.name} needs an extra: pip install 'hdselect[{extra}]'"
        if extra == "anndata" and sys.version_info >= (3, 15):
            message += ". Use Python 3.14 for it: anndata needs h5py, whose release 3.16 has no wheel for Python 3.15."
        raise ImportError(message) from None
