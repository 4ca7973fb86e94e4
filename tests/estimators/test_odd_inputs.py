"""Photos and collections at the edges of what users have."""

import tracemalloc

import numpy as np
import pytest

from mimseg import GMIM, MIM, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


PHOTOS = {
    "33 x 47": noise(33, 47, 3),
    "800 x 275": noise(32, 11, 3).repeat(25, axis=0).repeat(25, axis=1),
    "1 x 1": noise(1, 1, 3),
    "1 x 900": noise(1, 900, 3),
    "black": np.zeros((40, 50, 3), np.uint8),
    "flat": np.full((40, 50, 3), (10, 200, 90), np.uint8),
    "grey": noise(40, 50),
    "RGBA": noise(40, 50, 4),
    "float": noise(40, 50, 3) / 255,
    "16-bit": noise(40, 50, 3).astype(np.uint16) * 257,
    "strided": noise(100, 40, 3).transpose(1, 0, 2)[:, ::2, ::-1],
}
ESTIMATORS = {
    "MIM": (MIM, {}),
    "GMIM": (GMIM, {"n_candidates": 5}),
    "paper": (MIM, {"preset": "paper"}),
    "feature map": (MIM, {"features": lambda photo: photo[::4, ::4]}),
}


@pytest.fixture(params=ESTIMATORS)
def unfitted(request, quick):
    estimator, settings = ESTIMATORS[request.param]
    return quick(estimator, **settings)


def check_results(model, photos):
    for results in (model.segmentations_, model.segment(photos)):
        for photo, result in zip(photos, results, strict=True):
            assert result.mask().shape == photo.shape[:2]
            np.testing.assert_allclose(result.proba().sum(axis=2), 1, atol=1e-5)


def test_odd_photos_get_masks_of_their_size(unfitted):
    photos = list(PHOTOS.values())
    tags = [["abc"[i % 3], "de"[i % 2]] for i in range(len(photos))]
    check_results(unfitted.fit(photos, tags), photos)


@pytest.mark.parametrize("name", ["1 x 1", "black"])
def test_a_collection_without_any_detail(unfitted, name):
    photos = [PHOTOS[name]] * 3
    check_results(unfitted.fit(photos, [["a", "b"], ["a"], ["b"]]), photos)


@pytest.mark.parametrize(
    "tags",
    [[["a", "b"]], ["a", "b"], ["a", None], [["a", "b"], [], ["a"]], [["a", "b"]] * 2],
    ids=["one photo", "two photos", "one unknown", "one untagged", "the same tags"],
)
def test_tiny_collections(unfitted, train, tags):
    photos = train.images[: len(tags)]
    check_results(unfitted.fit(photos, tags), photos)


def test_a_24_megapixel_photo_is_segmented_in_bounded_memory(model, unseen):
    photo = unseen.images[0].repeat(84, axis=0).repeat(94, axis=1)
    tracemalloc.start()
    mask = model.predict([photo])[0]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert mask.shape == (4032, 6016) and peak < 3 * photo.nbytes


def test_one_superpixel_per_photo(quick, train):
    model = quick(n_superpixels=1).fit(train.images, train.tags)
    assert not any(np.ptp(mask) for mask in [*model.masks_, *model.predict(train.images)])


def test_a_bare_string_is_one_tag_and_names_stay_as_they_are(quick, train, tmp_path):
    names = ["<b>", "=1+1", "cat", "猫"]
    quick(background=False).fit(train.images[:4], names).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert [set(model.classes_[mask.ravel()]) for mask in model.masks_] == [{n} for n in names]


def test_hundreds_of_classes(quick, train):
    tags = [[f"class {k:03d}" for k in range(i, 300, 6)] for i in range(6)]
    model = quick(background=False).fit(train.images[:6], tags)
    assert (model.predict(train.images[:1], ["class 299"])[0] == 299).all()


def test_one_class_without_background_says_so(quick, train):
    with pytest.warns(UserWarning, match="only one class, 'cat'"):
        model = quick(GMIM, n_candidates=5, background=False).fit(train.images[:4], ["cat"] * 4)
    assert (model.predict_proba(train.images[:1])[0] == 1).all()
    assert len(set(model.search_.scores)) == 1


@pytest.mark.parametrize(
    ("n_photos", "tags", "message"),
    [
        (2, None, "nothing to learn"),
        (2, [[], []], "nothing to learn"),
        (0, [], "nothing to learn|no (images|photos)"),
        (2, "ab", "tags must be a sequence"),
    ],
)
def test_nothing_to_learn_from_is_refused(quick, train, n_photos, tags, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(train.images[:n_photos], tags)


def test_every_unreadable_file_is_named(quick, train, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(ValueError, match=r"(?s)cut\.jpg.*gone\.jpg"):
        quick().fit([tmp_path / "cut.jpg", train.images[0], tmp_path / "gone.jpg"], [*"abc"])
