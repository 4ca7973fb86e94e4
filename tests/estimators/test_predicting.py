import numpy as np
import pytest
from PIL import Image

from mimseg.datasets import make_scenes
from mimseg.estimators import predicting


def test_a_photo_gets_the_same_alone_and_in_any_batch(model, unseen, monkeypatch):
    together = model.segment(unseen.images)
    monkeypatch.setattr(predicting, "_PREDICTED_AT_ONCE", 4)
    backwards = model.segment(unseen.images[::-1])
    for i, image in enumerate(unseen.images):
        for other in (model.segment([image])[0], backwards[-1 - i]):
            assert np.array_equal(other.mask(), together[i].mask())
            np.testing.assert_allclose(other.proba(), together[i].proba(), atol=1e-3)


def test_no_photos_give_no_masks(model):
    assert list(model.predict([])) == list(model.predict_proba([])) == []


def test_known_tags_limit_the_classes(model, unseen):
    image = unseen.images[0]
    tags = [" SHEEP", ["boat", "tree"], None]
    one, two, unknown = model.predict([image] * 3, tags)
    assert set(model.classes_[one.ravel()]) == {"sheep"}
    assert set(model.classes_[two.ravel()]) <= {"boat", "tree"}
    assert np.array_equal(unknown, model.predict([image])[0])
    possible = model.predict_proba([image], tags[1:2])[0].any(axis=(0, 1))
    assert model.classes_[possible].tolist() == ["boat", "tree"]


@pytest.mark.parametrize(
    ("tags", "message"), [(["sky", "zebra"], r"tags\[1\] has 'zebra'"), (["sky"], "1 entries")]
)
def test_bad_tags_are_named(model, unseen, tags, message):
    with pytest.raises(ValueError, match=message):
        model.predict(unseen.images[:2], tags)


def test_confidence_ranks_pixels(model, unseen):
    probas = np.array(list(model.predict_proba(unseen.images)))
    right = model.classes_[probas.argmax(axis=3)] == np.array(unseen.classes)[unseen.masks]
    sure = probas.max(axis=3) > np.median(probas.max(axis=3))
    assert right[sure].mean() > right[~sure].mean() + 0.1


def test_files_give_what_arrays_give_and_rotation_is_followed(model, unseen, tmp_path):
    image, exif = unseen.images[0], Image.Exif()
    exif[0x0112] = 6  # a viewer turns it a quarter clockwise
    Image.fromarray(image).save(tmp_path / "upright.png")
    Image.fromarray(np.rot90(image)).save(tmp_path / "turned.png", exif=exif)
    masks = model.predict([image, tmp_path / "upright.png", str(tmp_path / "turned.png")])
    assert np.array_equal(masks[0], masks[1]) and np.array_equal(masks[0], masks[2])


def test_a_large_photo_gets_its_mask_at_full_size(quick, train):
    model = quick(max_side=64).fit(train.images, train.tags)
    large = make_scenes(1, 0, size=(300, 400))
    [result] = model.segment(large.images)
    mask = result.mask()
    assert (result.small_mask.shape, mask.shape) == ((48, 64), (300, 400))
    assert np.array_equal(result.proba().argmax(axis=2), mask)
    assert (model.classes_[mask] == np.array(large.classes)[large.masks[0]]).mean() > 0.65
