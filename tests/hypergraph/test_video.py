import shutil
from fractions import Fraction

import numpy as np
import pytest

import hypergraph
from hypergraph import Classes, Frames
from hypergraph.data.files import read_array
from hypergraph.data.frames import Frame
from hypergraph.data.rooms import CLASSES, render
from hypergraph.data.videos import probe, read_video, write_video
from hypergraph.training.pools import make_pools
from hypergraph.training.request import Request
from hypergraph.video import propagation
from hypergraph.video.consistency import Tracks
from hypergraph.video.neighbours import with_neighbours
from hypergraph.video.propagation import fill_gap, propagate_frames
from mimseg.io import read_mask
from mimseg.metrics import evaluate

from .helpers import write_picture

av = pytest.importorskip("av")


@pytest.fixture(scope="module")
def filmed(clip, tmp_path_factory):
    """The clip as rgb.mp4, with its keyframes' labels beside it."""
    folder = tmp_path_factory.mktemp("filmed")
    with write_video(folder / "rgb.mp4", Fraction(10)) as append:
        for frame in Frames(clip / "all"):
            append(frame.image, Fraction(frame.number, 10))
    shutil.copytree(clip / "keyframes" / "sseg", folder / "sseg")
    shutil.copy(clip / "meta.json", folder)
    return folder


def test_a_stride_keeps_the_labelled_frames(filmed, clip):
    frames = list(Frames(filmed, stride=5))
    assert [int(frame.name) for frame in frames] == [0, 5, 6, 10, 12]
    errors = [np.abs(frames[2].image - f.image.astype(int)).mean() for f in Frames(clip / "all")]
    assert np.argmin(errors) == 6


def test_prediction_writes_layers_and_an_overlay(trained, filmed, tmp_path):
    hypergraph.predict(trained, filmed / "rgb.mp4", tmp_path, video=tmp_path / "seen.mp4", stride=2)
    assert probe(tmp_path / "seen.mp4")[:2] == ([Fraction(n, 5) for n in range(7)], 5)
    assert next(read_video(tmp_path / "seen.mp4")).shape == (72, 3 * 96, 3)
    assert read_array(tmp_path / "depth" / "000012.png").shape == (72, 96)


def moving_pole(start):
    """Return the true and the propagated masks of a pole that crosses a busy background."""
    background = np.random.default_rng(0).integers(0, 256, (72, 96, 3), np.uint8)
    truth = np.zeros((17, 72, 96), int)
    for number, labels in enumerate(truth):
        labels[15:55, start + 2 * number : start + 2 * number + 2] = 1
    images = np.where(truth[..., None], np.uint8([90, 100, 110]), background)
    filled = fill_gap(list(images), truth[0], truth[-1])
    return truth[1:-1], np.array([labels for labels, _ in filled])


def test_a_thin_pole_is_followed_where_flow_loses_it(monkeypatch):
    truth, found = moving_pole(20)
    assert (found & truth).sum() > 0.6 * (found | truth).sum()
    monkeypatch.setattr(propagation, "REGION_WEIGHT", 0)
    assert (moving_pole(20)[1] & truth).sum() < 0.3 * truth.sum()


def test_a_thing_may_leave_the_picture():
    truth, found = moving_pole(80)
    assert (found & truth)[0].any() and not found[-5:].any()


def test_propagation_beats_copying_and_knows_where_it_is_unsure(clip, tmp_path):
    assert hypergraph.propagate(clip / "keyframes", tmp_path) == 13
    truth, found, sure = (
        np.array([read(folder / f"take_{n}.png") for n in range(13)])
        for read, folder in (
            (read_mask, clip / "all" / "sseg"),
            (read_mask, tmp_path / "sseg"),
            (read_array, tmp_path / "sseg_confidence"),
        )
    )
    assert np.array_equal(found[::6], truth[::6])
    copied = truth[np.rint(np.arange(13) / 6).astype(int) * 6]
    assert evaluate(found, truth, CLASSES).mean_iou > max(
        evaluate(copied, truth, CLASSES).mean_iou + 0.1, 0.85
    )
    assert sure[found != truth].mean() < 0.8 * sure[found == truth].mean()


def test_labels_do_not_cross_from_one_video_to_another(clip, tmp_path):
    folder = shutil.copytree(clip, tmp_path / "clip") / "keyframes"
    for path in folder.glob("*/take_1[0-2].png"):
        path.rename(path.with_name(path.name.replace("take", "z")))
    with pytest.warns(UserWarning, match="5 frames are not between two keyframes"):
        assert hypergraph.propagate(folder, tmp_path / "out") == 8


def test_one_keyframe_is_refused(clip, tmp_path):
    folder = shutil.copytree(clip, tmp_path / "clip") / "keyframes"
    for number in (0, 6):
        (folder / "sseg" / f"take_{number}.png").unlink()
    with pytest.raises(ValueError, match="two keyframes"):
        hypergraph.propagate(folder, tmp_path / "out")


def test_fit_propagates_in_a_video_and_evaluate_adds_consistency(filmed, tiny, tmp_path):
    run = hypergraph.fit(
        filmed, tmp_path, filmed / "rgb.mp4", propagate=True, edges="rgb,hsv", **tiny
    )
    assert run.metrics(1)["labelled_frames"] == 13
    assert run.metrics(2)["pseudolabelled_frames"] + run.review.frames == 13
    assert len(list(run.path.glob("cycle2/pseudolabels/*/*.sseg.*"))) == 11  # with neighbours
    assert {"miou", "consistency"} <= set(hypergraph.evaluate(run, filmed)["sseg"]["rgb-sseg"])


def test_held_out_keyframes_do_not_leak_through_propagation(clip, tiny, tmp_path):
    folder = shutil.copytree(clip, tmp_path / "clip") / "all"
    for number in range(1, 13, 2):
        (folder / "sseg" / f"take_{number}.png").unlink()
    run = hypergraph.fit(
        folder, tmp_path / "run", propagate=True, edges="rgb,hsv", held_out=0.3, **tiny
    )
    pools = make_pools(
        run, Request(run.settings, run.graph, Frames(folder), [], None, {}, run.path, run.device)
    )
    assert [int(sample[0].stem) for sample in pools.held_out] == [10, 12]
    assert [int(sample[0].stem) for sample in pools.not_held_out] == list(range(9))


def test_consistency_follows_the_motion(clip):
    kind, frames = Classes(CLASSES), Frames(clip / "all")
    tracks, scorers = Tracks(), {name: kind.scorer() for name in ("true", "flickering")}
    for frame in frames:
        truth = frames.truth(frame, "sseg", kind)
        for name, chain in tracks.add(
            frame, {"true": truth, "flickering": truth + frame.number % 2}
        ):
            scorers[name].add_tracks(chain)
    assert scorers["true"].result()["consistency"] > 98
    assert scorers["flickering"].result()["consistency"] == pytest.approx(60, abs=2)
    assert not tracks.add(Frame(0, "other_0", frame.image), {"true": truth})


def test_large_frames_are_propagated_at_their_own_size(clip, tmp_path, monkeypatch):
    monkeypatch.setattr("hypergraph.video.flow.MAX_PIXELS", 40 * 30)
    filled = list(propagate_frames(Frames(clip / "keyframes"), Classes(CLASSES)))
    assert [(f.number, a.shape, b.shape) for f, a, b in filled] == [
        (n, (72, 96), (72, 96)) for n in range(13)
    ]


def test_propagation_on_camvid(real_data, tmp_path):
    source = Frames(real_data / "camvid_clip")
    shutil.copy(source.path / "meta.json", tmp_path)
    for number, name in enumerate(source.names[:7]):
        write_picture(tmp_path / "rgb" / f"{name}.png", source.image(number))
        if number % 6 == 0:
            write_picture(tmp_path / "sseg" / f"{name}.png", read_array(source.files["sseg"][name]))
    filled = list(propagate_frames(Frames(tmp_path), Classes(tuple(source.meta.classes))))[1:-1]
    truth = [read_mask(source.files["sseg"][frame.name]) for frame, _, _ in filled]
    assert evaluate([labels for _, labels, _ in filled], truth, source.meta.classes).mean_iou > 0.8


def test_neighbours_outvote_a_frames_mistakes_but_not_across_a_cut():
    kind, size = hypergraph.Classes(CLASSES), (96, 72)
    images, truths, _ = zip(*(render(3, size, shift=0.08 * n) for n in range(3)), strict=True)
    wrong = truths[1].copy()
    wrong[20:50, 30:70] = (wrong[20:50, 30:70] + 1) % len(CLASSES)

    def middle(images, masks):
        targets = [kind.target(mask, size) for mask in masks]
        return kind.unpack(list(with_neighbours(kind, zip(images, targets, strict=True)))[1])

    assert (wrong == truths[1]).mean() < 0.85
    assert (middle(images, [truths[0], wrong, truths[2]]) == truths[1]).mean() > 0.95
    cut = [255 - images[0], images[1], 255 - images[2]]
    assert (middle(cut, [wrong, truths[1], wrong]) == truths[1]).mean() > 0.98
