import signal
from pathlib import Path

import numpy as np
import pytest

pytest_plugins = ["file_fixtures"]

# A shell's background job inherits an ignored SIGINT, which would disable the tests of Ctrl-C and their subprocesses.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Return the directory of real data sets, which cannot be redistributed; skip the test if it is absent."""
    if not (SHARED_DIRECTORY / "data").is_dir():
        pytest.skip("the real data sets are not distributed with hdselect, and ../shared is absent")
    return SHARED_DIRECTORY


@pytest.fixture
def rng():
    return np.random.default_rng(0)
