"""Floors on real training and validation photos, a few points under the measured accuracy."""

from dataclasses import replace

import numpy as np
import pytest

from mimseg import MIM, presets
from mimseg.benchmark import Benchmark, load_benchmark, variations
from mimseg.datasets import load_voc
from mimseg.metrics import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def msrc(real_data):
    return load_benchmark("msrc21", real_data / "msrc21", validation=True)


def only(data, *names):
    return data[[i for i, tags in enumerate(data.tags) if tags and set(tags) <= set(names)]]


def test_classical_features(msrc):
    row = msrc.row("", MIM("classical", verbose=False))
    assert row.test[0].per_class_accuracy > 0.7 and row.test[0].pixel_accuracy > 0.69
    assert row.note == ""


def test_a_few_dozen_photos_tagged_with_objects_alone(msrc):
    parts = (
        only(variations.objects_only(data), "cow", "sheep") for data in (msrc.train, msrc.test)
    )
    row = Benchmark(*parts).row("", MIM("classical", verbose=False))
    assert row.note == "with background" and row.training[0].pixel_accuracy > 0.85


def test_dinov2_on_a_few_dozen_photos(msrc):
    names = "cow", "sheep", "grass", "bird", "water"
    train, test = only(msrc.train, *names)[::2], only(msrc.test, *names)
    row = Benchmark(train, test).row("", MIM("dinov2", verbose=False))
    assert row.training[0].pixel_accuracy > 0.9 and row.test[0].pixel_accuracy > 0.87


def test_the_figure_term_takes_the_surroundings_off_everyday_objects(real_data, tmp_path):
    data = load_voc(real_data / "voc2007", "train", xml_tags=True)

    def score(**settings):
        model = MIM("dinov2", cache_dir=tmp_path, random_state=0, verbose=False, **settings)
        masks = model.fit(data.images, data.tags).masks_
        return evaluate(masks, data.masks, model.classes_, data.classes).mean_iou

    without = score(preset=replace(presets.PRETRAINED, figure=None))
    assert score() > max(0.67, without + 0.07)


def test_forgotten_tags_are_not_taken_for_a_background(msrc):
    tags = variations.forget_tags(msrc.train, 0.2, np.random.default_rng(0))
    model = MIM("classical", random_state=0, verbose=False)
    assert not model.fit(msrc.train.images, tags).background_
