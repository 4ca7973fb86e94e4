import numpy as np

from mimseg.learning.tile_tags import likely_tags


def test_a_tag_stays_on_the_tiles_that_show_it():
    rng, pictures = np.random.default_rng(0), np.arange(20).repeat(16)
    tagged = np.column_stack([pictures % 2, pictures > 0]).astype(bool)  # one lacks the second
    truth = tagged & (np.arange(320) % 4 == 0)[:, None]
    descriptors = np.float32(rng.normal(size=(320, 24)) + truth @ rng.normal(size=(2, 24)))
    shown = np.zeros_like(truth)
    shown[17, 0] = True
    tags = likely_tags(descriptors, pictures, shown, tagged & ~shown, np.ones(320, bool), rng)
    assert tags[truth[:, 0], 0].mean() > 0.95
    assert tags[tagged[:, 0] & ~truth[:, 0], 0].mean() < 0.25
    assert tags[17, 0]
    assert set(pictures[tags[:, 0]]) == set(range(1, 20, 2))
    assert not (tags & ~tagged).any()
    assert (tags[:, 1] == tagged[:, 1]).all()


def test_looks_that_say_nothing_take_no_tag_away():
    rng, pictures = np.random.default_rng(0), np.arange(12).repeat(3)
    tagged, noise = (pictures % 2 == 0)[:, None], rng.normal(size=(36, 8)).astype(np.float32)
    tags = likely_tags(noise, pictures, np.zeros_like(tagged), tagged, np.ones(36, bool), rng)
    assert (tags == tagged).all()
