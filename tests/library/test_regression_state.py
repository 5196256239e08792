"""Regression's stored forms: damaged states of format 1, and the river regressor's pickles."""

import json
import pickle
from base64 import b64decode, b64encode
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from contract import edits
from regression_reference import scene
from streamreg import WindowRidge
from streamreg.river import RidgeRegressor

STORED = Path(__file__).parents[1] / "format_1" / "stored.zip"


def with_wild_integers(state):
    """Copies with each array of integers set out of any range."""
    for name, array in state["streams"][0].items():
        if array["dtype"] == "<i8":
            for value in -7, 10**12:
                wild = np.full(len(b64decode(array["base64"])) // 8, value)
                edited = {**array, "base64": b64encode(wild.tobytes()).decode()}
                streams = [{**state["streams"][0], name: edited}, *state["streams"][1:]]
                yield name, {**state, "streams": streams}


@pytest.mark.parametrize("case", ["default", "targets", "forgetting"])
def test_an_edited_state_of_format_1_is_refused_or_runs_on(rng, case):
    with ZipFile(STORED) as stored:
        state = json.loads(stored.read(f"WindowRidge-{case}/state.json"))
    X = rng.normal(size=(70, 3))
    y = rng.normal(size=(70, *state["target_shape"]))
    refused = set()
    for where, edited in [*edits(state), *with_wild_integers(state)]:
        try:
            model = WindowRidge.from_state(edited)
        except ValueError:
            refused.add(where)
            continue
        if where[0] not in ("target_shape", "latest_time"):  # these ask for other arguments
            assert len(model.update(X, y)) >= 70 // model.hop, where
    assert {"targets.chosen", "targets.place", "plan.index", "plan.stage"} <= refused


def learn(model, X, y):
    predictions = []
    for row, target in zip(X.tolist(), y.tolist(), strict=True):
        features = dict(zip(["a", 2, ("c", 3)], row, strict=True))
        predictions.append(model.predict_one(features))
        model.learn_one(features, target)
    return predictions


@pytest.mark.parametrize("rows", [0, 5, 150])
def test_a_pickled_river_regressor_holds_only_its_state_and_continues_identically(rng, rows):
    X, y = scene(rng, 250, 3, True)
    y[[3, 100, 200]] = -999
    model = RidgeRegressor()
    learn(model, X[:rows], y[:rows])
    pickled = pickle.dumps(model)
    assert pickled.count(b"streamreg") == 1
    twin = pickle.loads(pickled)
    assert learn(twin, X[rows:], y[rows:]) == learn(model, X[rows:], y[rows:])
    assert twin.rejected == model.rejected == 3


def test_a_damaged_pickle_of_the_river_regressor_is_refused(rng):
    model = RidgeRegressor()
    learn(model, *scene(rng, 50, 3, True))
    saved = model.__getstate__()
    saved["state"]["settings"]["window"] = 7
    with pytest.raises(ValueError, match="damaged"):
        RidgeRegressor().__setstate__(saved)


def test_a_pickle_of_format_1_keeps_its_rule_and_is_saved_anew():
    with ZipFile(STORED) as stored:
        model = pickle.loads(stored.read("river/pickle"))
    twin = pickle.loads(pickle.dumps(model))
    assert (twin.penalty, twin.window, twin.weights) == ("ml", [20, 60], model.weights)
    assert list(twin.weights) == ["a", "b", "c"]
