"""`ridge` and the river regressor match frames by column name and row label."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamreg import penalty_curve, ridge
from streamreg.river import RidgeRegressor


@pytest.fixture
def table(rng):
    frame = pd.DataFrame({"a": rng.normal(size=80), "b": rng.normal(size=80) > 0})
    return frame.assign(y=3 * frame.a - frame.b + 0.01 * rng.normal(size=80))


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda frame: pl.DataFrame(dict(frame))])
def test_a_fit_keeps_the_names_and_predicts_by_them(table, convert):
    frame = convert(table)
    fit = ridge(frame[["a", "b"]], frame["y"])
    assert fit.names == ["a", "b"]
    assert "a, b" in repr(fit)
    assert fit.predict(frame[["b", "a"]]) == pytest.approx(table.y, abs=0.05)
    assert ridge(frame[["a", "b"]], frame[["y"]]).target_names == ["y"]
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        fit.predict(frame[["a", "y"]])


def test_rows_are_matched_by_label(rng, table):
    A = table[["a", "b"]]
    weights = pd.Series(rng.uniform(1, 9, 80))
    expected = ridge(A, table.y, weights=weights)
    assert ridge(A, table.y[::-1], weights=weights[::-1]).penalty == expected.penalty
    assert penalty_curve(A, table.y[::-1], weights=weights[::-1]).chosen == expected.penalty
    with pytest.raises(ValueError, match="other labels"):
        ridge(A, table.y.set_axis(range(100, 180)))


def test_the_river_regressor_matches_names_and_labels(rng, table):
    weights = pd.Series(rng.uniform(1, 9, 80))
    model = RidgeRegressor()
    model.learn_many(table[["a", "b"]].convert_dtypes(), table.y[::-1], weights[::-1])
    expected = RidgeRegressor()
    expected.learn_many(table[["a", "b"]], table.y, weights)
    assert model.weights == expected.weights
    assert model.weights == pytest.approx({"a": 3, "b": -1}, abs=0.02)
    later = table[["b", "a"]].assign(remark="never learnt")[::-1]
    predictions = model.predict_many(later)
    assert np.abs(predictions - table.y).max() < 0.05
    assert predictions.index.equals(later.index)
