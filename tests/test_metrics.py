import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import accuracy_score, jaccard_score, recall_score

from mimseg.io import VOID, Instance, export
from mimseg.metrics import boundary_counts, confusion, evaluate, evaluate_instances


def masks(low):
    return arrays(np.int16, (2, 6, 7), elements=st.integers(low, 3))


def halves(edge, gap=0):
    mask = np.zeros((300, 400), int)
    mask[:, edge:], mask[:, edge - gap : edge + gap] = 1, VOID
    return mask


@given(masks(VOID), masks(VOID).filter(lambda truth: truth.max() > VOID))
def test_scores_match_scikit_learn(predicted, truth):
    scores = evaluate(predicted, truth, "abcd")
    pair = truth[truth != VOID], predicted[truth != VOID]
    options = {"labels": np.unique(pair[0]), "average": "macro"}
    assert scores.pixel_accuracy == pytest.approx(accuracy_score(*pair))
    assert scores.per_class_accuracy == pytest.approx(recall_score(*pair, **options))
    assert scores.mean_iou == pytest.approx(jaccard_score(*pair, **options))
    assert (scores.counts == confusion(predicted, truth, 4)).all()


def test_classes_are_matched_by_name():
    predicted, truth = [np.array([[1, 0, 2]])] * 2, [np.array([[0, 1, 1]]), None]
    scores = evaluate(predicted, truth, ["Sky", "cat", "ufo"], ["cat", "sky", "dog"])
    assert scores.classes == ["cat", "sky", "dog", "ufo"]
    assert scores.as_dict()["classes"] == {
        "cat": {"accuracy": 1, "iou": 1},
        "sky": {"accuracy": 0.5, "iou": 0.5},
    }


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ([[[0]]], "shape"),
        ([[[0, 255]]], "holds 255"),
        ([[[-1, -1]]], "no labelled"),
        ([], "0 true"),
    ],
)
def test_masks_that_cannot_be_compared(truth, message):
    with pytest.raises(ValueError, match=message):
        evaluate([np.array([[0, 1]])], truth, "ab")


@given(masks(0), st.floats(0.12, 0.4))
def test_boundary_matches_a_naive_twin(pair, tolerance):
    def outline(mask):
        cells = list(np.ndindex(mask.shape))
        beside = [(p, q) for p in cells for q in cells if np.abs(np.subtract(p, q)).sum() == 1]
        return {(p, mask[p]) for p, q in beside if mask[p] != mask[q]}

    def matched(points, targets):
        radius = tolerance * np.hypot(6, 7)
        return sum(
            any(a == b and np.hypot(*np.subtract(p, q)) <= radius for q, b in targets)
            for p, a in points
        )

    drawn, true = map(outline, pair)
    expected = [matched(drawn, true), len(drawn), matched(true, drawn), len(true)]
    assert boundary_counts(*pair, tolerance).tolist() == expected


@pytest.mark.parametrize(
    ("edge", "gap", "expected"), [(202, 0, 1), (210, 0, 0), (201, 3, 1), (210, 3, 0)]
)
def test_boundary_f_sees_through_a_void_band(edge, gap, expected):
    assert evaluate([halves(edge)], [halves(200, gap)], "ab", boundary=True).boundary_f == expected


def random_objects(rng, n):
    objects = []
    for _ in range(n):
        mask = np.zeros((12, 12), bool)
        (top, left), (height, width) = rng.integers(0, 5, 2), rng.integers(4, 8, 2)
        mask[top : top + height, left : left + width] = True
        objects.append(Instance.of(rng.choice(["cat", "dog"]), mask, rng.random()))
    return objects


@pytest.mark.parametrize("iou", [0.3, 0.5])
def test_average_precision_is_that_of_pycocotools(tmp_path, iou):
    rng, names = np.random.default_rng(0), [f"{i}.jpg" for i in range(30)]
    found, truth = ([random_objects(rng, rng.integers(5)) for _ in names] for _ in range(2))
    for folder, objects in (("found", found), ("truth", truth)):
        masks, options = np.zeros((30, 12, 12), int), {"formats": ["coco"], "instances": objects}
        export(tmp_path / folder, names, masks, ["cat", "dog"], **options)
    coco = COCO(tmp_path / "truth/coco.json")
    peer = COCOeval(coco, coco.loadRes(str(tmp_path / "found/coco_results.json")), "segm")
    peer.params.iouThrs = np.array([iou])
    peer.evaluate()
    peer.accumulate()
    expected = peer.eval["precision"][0, :, :, 0, -1].mean(axis=0)
    scores = evaluate_instances([*found, found[0]], [*truth, None], iou=iou)
    np.testing.assert_allclose(list(scores.by_class.values()), expected)
    assert 0 < scores.n_matched < scores.n_true == sum(map(len, truth))


def test_objects_that_cannot_be_scored_are_refused():
    cat = Instance.of("cat", np.ones((2, 2)))
    assert evaluate_instances([[]], [[cat]]).average_precision == 0
    with pytest.raises(ValueError, match="no true objects"):
        evaluate_instances([[cat]], [[]])
    with pytest.raises(ValueError, match="shapes"):
        evaluate_instances([[cat]], [[Instance.of("cat", np.ones((3, 2)))]])
