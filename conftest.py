"""Keeps tests and doctests out of the user's own cache folder."""

import os
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime themselves


@pytest.fixture(scope="session", autouse=True)
def _shared_cache(tmp_path_factory: pytest.TempPathFactory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIMSEG_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("MIMSEG_CACHE_GB", raising=False)
        yield


@pytest.fixture
def user_cache(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Give one test a cache of its own, which does not exist yet."""
    monkeypatch.setenv("MIMSEG_CACHE_DIR", str(place := tmp_path_factory.mktemp("cache")))
    return place / "mimseg"
