import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from mimseg import MIM
from mimseg.supervision.tag_tables import read_tags

FORMS = {
    "bool": lambda table, names: table,
    "int": lambda table, names: table.astype(np.uint8),
    "float": lambda table, names: table.astype(np.float32),
    "lists": lambda table, names: table.astype(int).tolist(),
    "sparse": lambda table, names: sparse.csr_array(table),
    "frame": lambda table, names: pandas.DataFrame(table, columns=names).iloc[:, ::-1],
    "unnamed": lambda table, names: pandas.DataFrame(table),
    "nullable": lambda table, names: pandas.DataFrame(table, columns=names).astype("Int8"),
}


@pytest.mark.parametrize("form", FORMS)
@given(table=arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_a_table_of_flags_gives_its_columns_names(form, table):
    names = [f"class {k}" for k in range(table.shape[1])]
    expected = [tuple(name for name, flag in zip(names, row, strict=True) if flag) for row in table]
    assert read_tags(FORMS[form](table, names), len(table), names) == expected


def test_a_row_of_nan_is_unknown():
    assert read_tags([[1, 0], [np.nan, np.nan]], 2, ["a", "b"]) == [("a",), None]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ([["0", "1"], ["1", "0"]], [("0", "1")] * 2),
        ([[3, 7], [0, 1]], [("3", "7"), ("0", "1")]),
        ([0, 1], [("0",), ("1",)]),
        (pandas.Series([["a"], ["b", "a"]], index=[5, 3]), [("a",), ("a", "b")]),
    ],
)
def test_names_are_not_taken_for_flags(tags, expected):
    assert read_tags(tags, 2) == expected


@pytest.mark.parametrize(
    ("tags", "classes", "message"),
    [
        (np.eye(2), [], "2 columns, so it needs as many names"),
        (pandas.DataFrame(np.eye(2)), [], "2 columns, so it needs as many names"),
        (np.eye(2, 3), ["a", "b"], "3 columns"),
        (np.eye(3, 2), ["a", "b"], "3 entries, but there are 2"),
        ([[0, 2], [1]], ["a", "b", "c"], "positions in `classes`"),
        ([0, 1], ["a", "b"], "positions in `classes`"),
        ([[1, np.nan], [0, 1]], ["a", "b"], "class names"),
        (pandas.DataFrame({"image": ["a.jpg", "b.jpg"], "cat": [1, 0]}), [], "only columns of 0"),
        (pandas.DataFrame({"id": [4, 5], "cat": [1, 0]}), [], "only columns of 0"),
    ],
)
def test_an_ambiguous_table_is_refused(tags, classes, message):
    with pytest.raises(ValueError, match=message):
        read_tags(tags, 2, classes)


@pytest.mark.parametrize("background", [False, True])
def test_a_table_fits_and_predicts_as_its_names_do(tiny, background):
    data, names = tiny.data, tiny.constraints.classes
    table, quick = tiny.constraints.tags.astype(int), {"random_state": 0, "verbose": False}
    named = MIM("classical", background=background, **quick).fit(data.images, data.tags)
    expected = named.predict(data.images, data.tags)
    for tags, classes in ((table, names), (pandas.DataFrame(table, columns=names), None)):
        model = MIM("classical", background=background, **quick).fit(
            data.images, tags, classes=classes
        )
        assert np.array_equal(model.masks_, named.masks_)
        assert np.array_equal(model.predict(data.images, tags), expected)
    assert np.array_equal(named.predict(data.images, named.tags_), expected)
