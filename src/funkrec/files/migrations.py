"""The one table that brings a released format's tree to the next version."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funkrec.data.times import typical_time

Tree = dict[str, Any]

SAME_IN_TRAINSET = [
    *("user_vocabulary", "item_vocabulary", "user_counts", "item_counts", "item_sums"),
    *("mean_rating", "deviation", "scale", "has_values"),
]
FACTORS = ["global_mean", "user_factors", "item_factors", "user_biases", "item_biases"]


def _pairs(named: Any) -> Tree:
    return {"$pairs": [list(pair) for pair in dict(named).items()]}


def _without_class(node: Tree) -> Tree:
    return {key: value for key, value in node.items() if key != "$class"}


def _gram(factors: np.ndarray) -> np.ndarray:
    return (factors.T @ factors).astype(float)


def _model_1(old: Tree) -> Tree:
    seen = old.get("ratings") or old["seen"]
    if seen and not len(seen["values"]):  # only the pairs were kept, and NaN marks that
        seen = seen | {"values": np.full(len(seen["columns"]), np.nan, np.float32)}
    trainset = {name: old[name] for name in SAME_IN_TRAINSET} | {
        "seen": seen and {"matrix": _without_class(seen), "times": None, "steps": None},
        "is_scale_declared": False,
        "damping": None,
        "has_empty_users": False,
        "pairs_at_fit": int(old["user_counts"].sum()),
        "latest_time": None,
        "pairs_since_fit": 0,
    }
    return _model_part_1(old) | {"trainset": trainset}


def _model_part_1(old: Tree) -> Tree:
    name, options = old["model"], dict(old["options"])
    state: Any = None
    if "catalog" in options:
        columns = {key: _pairs(options["catalog"][key]) for key in ("texts", "numbers")}
        options["catalog"] = options["catalog"] | columns
    if name == "Hybrid":
        options["signals"] = ["factors"]
        state = {key: old[key] and _model_part_1(old[key]) for key in old if key.endswith("_model")}
        state["lists"] = None
    elif name == "ContentBased":
        state = {"features": old["features"]}
    elif "user_factors" in old:
        further = [key for key in old if key.endswith("_variances")]
        state = {key: old[key] for key in FACTORS + further}
        state["history"] = [_pairs(epoch) for epoch in old["history"]]
        if name == "TruncatedSVD":
            state |= {f"{side}_gram": _gram(old[f"{side}_factors"]) for side in ("user", "item")}
    elif "user_biases" in old:
        state = {key: old[key] for key in ("user_biases", "item_biases")}
        state["global_mean"] = old["mean_rating"]
    if name == "FunkSVD" and (options["objective"] == "ranking" or not old["has_values"]):
        options["popularity"] = None if options["objective"] == "rating" else 0.15
    if name.endswith("KNN"):
        options["sample"] = None
    return {"model": name, "options": options, "state": state}


def _model_2(old: Tree) -> Tree:
    """Models that now have priors and drift get none, and keep the shrinkage that they had."""
    state, without = old["state"], {"priors": None, "drift": None}
    if old["model"] == "BayesianMF":
        return old | {"state": state | without}
    if old["model"] == "Hybrid" and (part := state["rating_model"]):
        options = part["options"] | {"regularization": 0.035, "prior_strength": 5.0}
        part = {"model": "FeatureSVD", "options": options, "state": part["state"] | without}
        return old | {"state": state | {"rating_model": part}}
    return old


def _model_3(old: Tree) -> Tree:
    trainset, seen = old["trainset"], old["trainset"]["seen"]
    times = seen and seen["times"]
    further: Tree = {"repeats": None, "typical_time": 0.0 if times is None else typical_time(times)}
    if times is not None and not trainset["has_values"]:
        further["repeats"] = _repeats_3(seen)
    return _model_part_3(old) | {"trainset": trainset | further}


def _repeats_3(seen: Tree) -> Tree:
    """How a weight came about was not kept: its last event may have been all of it, or 1."""
    matrix = seen["matrix"]
    places = np.flatnonzero(matrix["values"] != 1).repeat(2)
    weights = matrix["values"][places]
    weights[::2] = 1
    entries = {"columns": matrix["columns"][places], "values": weights}
    entries["offsets"] = places.searchsorted(matrix["offsets"])
    return {"matrix": matrix | entries, "times": seen["times"][places], "steps": None}


def _model_part_3(old: Tree) -> Tree:
    options, state = dict(old["options"]), old["state"]
    if old["model"] == "BayesianMF":
        state = state | {"user_moment": None}
    return old | _with_newer_catalogs({"options": options, "state": state})


def _with_newer_catalogs(node: Any) -> Any:
    """Any model may hold a catalogue, anywhere among its options or in its state."""
    if isinstance(node, list):
        return list(map(_with_newer_catalogs, node))
    if not isinstance(node, dict):
        return node
    if set(node) - {"$class"} == {"vocabulary", "texts", "numbers"}:
        return node | {"categories": _pairs({}), "vectors": _pairs({})}
    return {key: _with_newer_catalogs(value) for key, value in node.items()}


def _checkpoint_1(old: Tree) -> Tree:
    """Its fingerprints of tables left out their ids, and cannot be compared with today's."""
    identity = dict(old["identity"])
    for name in {"catalog", "people"} & set(identity):
        identity[name] = "not given" if identity[name] is None else "given"
    return old | {"identity": identity}


def _store_1(old: Tree) -> Tree:
    return old | {
        "sums": dict(zip(["items", "values"], old["sums"], strict=True)),
        "is_scale_declared": False,
        "repeats": "last" if old["has_values"] else "sum",
        "damping": None,  # its blocks and totals are of the counts as they are
        "held_out": "random" if old["has_test"] else None,
        "events": 0,
        "test_fingerprint": None,
    }


# By format, and the version that each step starts from.
MIGRATIONS: dict[tuple[str, int], Callable[[Tree], Tree]] = {
    ("model", 1): _model_1,
    ("model", 2): _model_2,
    ("model", 3): _model_3,
    ("checkpoint", 1): _checkpoint_1,
    ("store", 1): _store_1,
}
