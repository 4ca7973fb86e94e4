import errno
import os
import re
import shutil
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import mimseg
from mimseg.appearance._linear import products_at
from mimseg.features import collecting, extraction
from mimseg.graph import potentials
from mimseg.inference.blocks import BlockField
from mimseg.inference.field import Field
from mimseg.learning import ExpectedAgreement
from mimseg.runtime import cache as _cache

SETTINGS = {
    "features": "classical",
    "random_state": 0,
    "verbose": False,
    "n_rounds": 2,
    "n_superpixels": 30,
}


@pytest.fixture(scope="module")
def scenes():
    return mimseg.datasets.make_scenes(70, 0, size=(48, 64))


@pytest.fixture(scope="module")
def fitted(scenes):
    return mimseg.MIM(**SETTINGS).fit(scenes.images, scenes.tags)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as workers, Client(workers) as client:
        yield client


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def test_a_cluster_gives_the_masks_of_one_machine(scenes, client):
    def run():
        model = mimseg.GMIM(n_candidates=6, block_images=25, **SETTINGS)
        model.fit(scenes.images, scenes.tags)
        return [*model.masks_, *model.predict(scenes.images[:5]), model.search_.scores]

    with mimseg.cluster(client.scheduler.address):
        spread = run()
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert same(spread, run())


@pytest.mark.filterwarnings("ignore:.*[Tt]agged")
def test_tiles_go_through_the_cluster(scenes, client, tmp_path):
    pictures = [np.hstack(list(scenes.images[i : i + 3])) for i in range(0, 12, 3)]
    tags = [{*sum(scenes.tags[i : i + 3], ())} for i in range(0, 12, 3)]
    model = mimseg.MIM(tiled=True, tile_size=48, **SETTINGS)

    def n_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    with mimseg.cluster(client):
        spread, before = list(model.fit(pictures, tags).masks_), n_tasks()
        model.predict_file(pictures[0], tmp_path / "mask.tif")
    assert n_tasks() > before
    assert same(spread, model.fit(pictures, tags).masks_)
    assert (mimseg.io.read_mask(tmp_path / "mask.tif") == model.predict(pictures[:1])[0]).all()


def test_a_killed_worker_changes_nothing(scenes, client, tmp_path):
    marker, here = tmp_path / "killed", os.getpid()

    def segmenter(photo):
        if os.getpid() != here and not marker.exists():
            marker.touch()
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        return mimseg.superpixels.slic(photo, 30)

    model = mimseg.MIM(segmenter=segmenter, block_images=25, **SETTINGS)
    with mimseg.cluster(client):
        spread = list(model.fit(scenes.images, scenes.tags).masks_)
    assert marker.exists()
    assert same(spread, model.fit(scenes.images, scenes.tags).masks_)


@pytest.mark.parametrize("n_blocks", [2, 7])
def test_blocks_end_near_the_full_energy(fitted, n_blocks):
    unary, edges, weights = fitted.training_energy()
    allowed, costs = sparse.csr_array(np.isfinite(unary)), unary[np.isfinite(unary)]
    firsts = fitted.segmentations_.offsets[:: 70 // n_blocks]
    pieces = BlockField(allowed, edges, "native", firsts).minimise(costs, weights)
    whole = Field(allowed, edges, "native").minimise(costs, weights)
    assert pieces.energy == pytest.approx(whole.energy, rel=0.005)


def test_mapped_descriptors_change_nothing(scenes, fitted, monkeypatch):
    mapped = []
    memmap = np.memmap

    class Counted(memmap):
        def __new__(cls, *arguments, **options):
            mapped.append(options["shape"])
            return memmap(*arguments, **options)

    monkeypatch.setattr(collecting, "MAPPED_BYTES", 0)
    monkeypatch.setattr(np, "memmap", Counted)
    model = mimseg.MIM(**SETTINGS).fit(scenes.images, scenes.tags)
    assert mapped
    assert same(model.masks_, fitted.masks_)


def test_descriptors_outgrow_their_first_estimate(scenes):
    photos = list(scenes.images)
    maps = [mimseg.superpixels.slic(photo, 2 if i < 64 else 60) for i, photo in enumerate(photos)]
    extractor = mimseg.features.ClassicalFeatures.fit(photos[:4], np.random.default_rng(0))
    corpus = mimseg.features.describe(photos, extractor, superpixels=maps)
    for image in (0, 69):
        alone = mimseg.features.describe([photos[image]], extractor, superpixels=[maps[image]])
        assert np.array_equal(corpus.take(np.array([image])).descriptors, alone.descriptors)


def test_a_stopped_fit_resumes_from_its_stages(scenes, fitted, tmp_path, monkeypatch):
    model, searches = mimseg.MIM(cache_dir=tmp_path, n_jobs=1, **SETTINGS), []
    search = potentials.nearest_in_other_images

    def interrupted(*arguments, **options):
        searches.append(1)
        if len(searches) == 5:
            raise KeyboardInterrupt
        return search(*arguments, **options)

    monkeypatch.setattr(potentials, "nearest_in_other_images", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(scenes.images, scenes.tags)
    monkeypatch.delattr(extraction._Job, "_all")
    assert same(model.fit(scenes.images, scenes.tags).masks_, fitted.masks_)
    assert len(searches) == 5 + 2


@pytest.mark.filterwarnings("ignore:Classical features learned little")
def test_a_stopped_search_for_the_papers_alpha_resumes_from_its_candidates(
    scenes, tmp_path, monkeypatch
):
    def scores(**settings):
        model = mimseg.GMIM(preset="paper", n_candidates=6, n_jobs=1, **SETTINGS | settings)
        return model.fit(scenes.images[:20], scenes.tags[:20]).search_.scores.tolist()

    def interrupted(scorer, alpha):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return score(scorer, alpha)

    expected, calls, score = scores(), [], ExpectedAgreement.__call__
    monkeypatch.setattr(ExpectedAgreement, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        scores(cache_dir=tmp_path)
    assert scores(cache_dir=tmp_path) == expected
    assert len(calls) == 5 + 2
    assert scores(cache_dir=tmp_path, appearance="histogram") == scores(appearance="histogram")


def test_the_cache_tells_inputs_apart_and_heals(tmp_path):
    def get(inputs, value):
        return _cache.cached(tmp_path, "stage", inputs, lambda: {"x": np.array([value])})["x"][0]

    inputs = [np.zeros((2, 3)), np.zeros((3, 2)), [1, [2]], [[1], 2], "1", 1]
    assert [get(key, k) for k, key in enumerate(inputs)] == [get(key, -1) for key in inputs]
    for path in tmp_path.glob("stage/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert get(1, 7) == 7


def test_training_masks_that_do_not_fit_are_left_out(scenes, fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(mimseg.estimators.model_files, "MAX_BYTES", 1000)
    with pytest.warns(UserWarning, match="training masks"):
        fitted.save(tmp_path / "m")
    loaded = mimseg.load(tmp_path / "m")
    assert same(loaded.predict(scenes.images[:2]), fitted.predict(scenes.images[:2]))
    with pytest.raises(AttributeError, match="too large"):
        _ = loaded.masks_


@given(st.integers(1, 9), st.integers(1, 200), st.integers(1, 6), st.integers(0, 99))
def test_products_at_matches_the_dense_product(n, depth, n_classes, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, depth + 3)).astype("f")[:, :depth]
    weights = rng.normal(size=(n_classes, depth)).astype("f")
    wanted = rng.random((n, n_classes)) < 0.5
    pattern, out = sparse.csr_array(wanted), np.empty(wanted.sum(), "f")
    products_at(rows, weights, pattern.indptr, pattern.indices, out)
    np.testing.assert_allclose(out, (rows @ weights.T)[wanted], atol=1e-3)


@pytest.mark.parametrize("full", ["disk_usage", "posix_fallocate"])
def test_a_full_folder_is_named_before_descriptors_are_mapped(scenes, tmp_path, monkeypatch, full):
    def no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(collecting, "MAPPED_BYTES", 0)
    if full == "disk_usage":
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10))
    else:
        monkeypatch.setattr(os, "posix_fallocate", no_space, raising=False)
    with pytest.raises(OSError, match=f"GB in {re.escape(str(tmp_path))}.*cache_dir"):
        mimseg.MIM(cache_dir=tmp_path, **SETTINGS).fit(scenes.images, scenes.tags)


def test_a_scheduler_without_workers_is_named_and_waited_for(scenes, fitted, monkeypatch):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=0, **options) as workers, Client(workers) as client:
        wait = client.wait_for_workers
        monkeypatch.setattr(client, "wait_for_workers", lambda n: (workers.scale(n), wait(n)))
        with mimseg.cluster(client), pytest.warns(UserWarning, match="has no workers"):
            masks = fitted.predict(scenes.images[:2])
    assert same(masks, fitted.predict(scenes.images[:2]))
