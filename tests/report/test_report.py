import re
from dataclasses import replace

import numpy as np
import pytest

import mimseg
from mimseg import plot
from mimseg.report import page, questions, render_report, write_report
from mimseg.results import Look

MARKUP = "</script><b id=stray>$\\x$"


@pytest.fixture(scope="module")
def fitted():
    scenes = mimseg.datasets.make_scenes(30, 0, size=(72, 96))
    tags = [[*names, MARKUP] if "sheep" in names else names for names in scenes.tags]
    data = replace(scenes, tags=tags, names=[f"{MARKUP}{name}" for name in scenes.names])
    with pytest.warns(UserWarning, match="together"):
        model = mimseg.GMIM("classical", n_candidates=3, random_state=0, verbose=False)
        model.fit(data.images, tags)
    return model, data


def test_looks_are_asked_about_for_the_training_photos_alone(fitted, monkeypatch):
    monkeypatch.setattr(questions, "N_LOOKS", 3)
    model, data = fitted[0], replace(fitted[1], has_mask=[True] * 9 + [False] * 21)
    sections = re.findall('<section id="(.*?)"', render_report(model, data).decode())
    assert sections == ["looks", "scores", "classes", "tags", "next", "search", "photos"]
    for others in (data[::-1], data[:3]):
        assert not questions.questions(model, others, model.segment(others.images))


def test_the_page_is_bounded_and_self_contained(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_PHOTOS", 12)
    monkeypatch.setattr(questions, "N_LOOKS", 3)
    write_report(path := tmp_path / "report.html", *fitted, training=True)
    text = path.read_text("utf-8")
    assert text.count('"photo": "data:image/jpeg') == 12
    assert not re.search('(src|href)="(?!data:|#)', text)
    assert "<b id=stray" not in text
    assert re.search("<li>&lt;/script&gt;.* and sheep</li>", text)


def test_photos_that_are_scored_are_segmented_without_their_tags(fitted, tmp_path):
    model, data = fitted
    data = replace(data[:3], tags=[("boat",)] * 3)
    write_report(path := tmp_path / "report.html", model, data)
    scores = mimseg.metrics.evaluate(
        model.predict(data.images), data.masks, model.classes_, data.classes
    )
    assert f"<b>{scores.pixel_accuracy:.1%}</b>pixel" in path.read_text("utf-8")


def test_figures(fitted):
    model, data = fitted
    scores = mimseg.metrics.evaluate(model.masks_, data.masks, model.classes_, data.classes)
    figures = {
        4: plot.masks(data.images, model.masks_, model.classes_, titles=data.names, most=2),
        6: plot.regions(data.images, model.segmentations_, model.classes_, "sky", n=3),
        3: plot.neighbours(model, data.images, 0, x=95, y=71, n=2),
        2: plot.looks(model, data.images, [Look("sky", [(0, 0, 0), (3, 95, 71)])]),
        1: plot.confusion(scores),
        0: plot.search_trace(model.search_, model.metrics_),
    }
    for n_pictures, figure in figures.items():
        assert sum(len(axes.images) for axes in figure.axes) == n_pictures
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_overlay():
    mask, photo = np.array([[0, 0, 1, 1, -1, -1]]), np.full((2, 12, 3), 100, np.uint8)
    picture = plot.overlay(photo, mask, opacity=1)[1]
    assert picture[[0, 7]].tolist() == mimseg.io.palette(2).tolist()
    assert picture[[4, 11], 0].tolist() == [255, 100]
    picture = plot.overlay(photo, mask, opacity=1, classes=["Background", "cat"])[1]
    assert picture[[0, 7]].tolist() == [[100] * 3, mimseg.io.palette(2)[1].tolist()]
    assert plot.colourise(mask)[0, -1].tolist() == [0, 0, 0]
