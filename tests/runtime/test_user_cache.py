import os
import shutil
import stat

import numpy as np
import pytest

from mimseg.runtime import cache
from mimseg.runtime.cache import AUTO, Entry
from mimseg.runtime.user_cache import UserCache

ARRAYS = {"map": np.zeros(10_000, np.uint8)}


def entry(key, step="maps"):
    return Entry(AUTO, step, key)


def kept(keys):
    return [key for key in keys if entry(key).path.exists()]


def test_only_the_slowest_steps_are_kept(user_cache):
    for step in ("maps", "descriptors"):
        entry(0, step).write(ARRAYS)
    assert [path.name for path in user_cache.iterdir()] == ["maps"]
    assert np.array_equal(entry(0).read()["map"], ARRAYS["map"])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_it_is_private_and_one_of_another_user_is_not_used(user_cache, monkeypatch):
    user_cache.mkdir(mode=0o755)
    entry(0).write(ARRAYS)
    assert stat.S_IMODE(user_cache.stat().st_mode) == 0o700
    monkeypatch.setattr(os, "geteuid", lambda: user_cache.stat().st_uid + 1)
    monkeypatch.setenv("MIMSEG_CACHE_GB", "1")  # opens it afresh
    assert entry(0).read() is None


def test_the_least_recently_used_make_way_and_other_files_never_do(user_cache, monkeypatch):
    for key in range(4):
        entry(key).write(ARRAYS)
        os.utime(entry(key).path, (key, key))
    (notes := user_cache / "maps/mine.safetensors").write_bytes(bytes(99_999))
    os.utime(notes, (0, 0))
    monkeypatch.setenv("MIMSEG_CACHE_GB", "45e-6")
    assert entry(0).read()
    for key in (4, 5):
        entry(key).write(ARRAYS)
    assert kept(range(6)) == [0, 3, 4, 5] and notes.exists()


def test_a_collection_past_the_limit_keeps_its_first_photos(user_cache, monkeypatch):
    monkeypatch.setenv("MIMSEG_CACHE_GB", "35e-6")
    for key in range(9):
        entry(key).write(ARRAYS)
    assert kept(range(9)) == [0, 1, 2]


def test_it_leaves_half_of_the_disk_free(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: usage)
    folder = UserCache(tmp_path, 1e9)
    assert folder.make_room(400) and not folder.make_room(400)


@pytest.mark.parametrize("setting", [("MIMSEG_CACHE_DIR", "Off"), ("MIMSEG_CACHE_GB", "0")])
def test_it_can_be_turned_off(user_cache, monkeypatch, setting):
    monkeypatch.chdir(user_cache.parent)
    monkeypatch.setenv(*setting)
    for folder in (AUTO, "off", None):
        Entry(folder, "maps", 0).write(ARRAYS)
    assert not list(user_cache.parent.iterdir())


def test_its_faults_stop_no_work_but_those_of_a_named_folder_do(user_cache):
    user_cache.mkdir()
    (user_cache / "maps").write_text("in the way")
    assert cache.cached(AUTO, "maps", 0, lambda: ARRAYS) is ARRAYS
    with pytest.raises(OSError, match="maps"):
        cache.cached(user_cache, "maps", 0, lambda: ARRAYS)


def test_a_bad_limit_is_named(monkeypatch):
    monkeypatch.setenv("MIMSEG_CACHE_GB", "lots")
    with pytest.raises(ValueError, match="MIMSEG_CACHE_GB"):
        entry(0)
