import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds msrc21/, siftflow/ and the other real data."""
    if "MIMSEG_DATA" not in os.environ:
        pytest.skip("MIMSEG_DATA is not set")
    return Path(os.environ["MIMSEG_DATA"])
