"""The one table that brings a released format's tree to the next version."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funkrec.core.parallel import spans
from funkrec.data.repeats import ALL_SO_FAR
from funkrec.data.times import typical_time
from funkrec.storage.blend_migration import blend_3, pairs_tree

Tree = dict[str, Any]

SAME_IN_TRAINSET = [
    *("user_vocabulary", "item_vocabulary", "user_counts", "item_counts", "item_sums"),
    *("mean_rating", "deviation", "scale", "has_values"),
]
FACTORS = ["global_mean", "user_factors", "item_factors", "user_biases", "item_biases"]


def _without_class(node: Tree) -> Tree:
    return {key: value for key, value in node.items() if key != "$class"}


def _gram(factors: np.ndarray) -> np.ndarray:
    return (factors.T @ factors).astype(float)


def _model_1(old: Tree) -> Tree:
    seen = old.get("ratings") or old["seen"]
    if seen and not len(seen["values"]):
        seen = seen | {"values": _likely_values_1(old.get("rating_model") or old, seen)}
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


def _likely_values_1(model: Tree, seen: Tree) -> np.ndarray:
    """Only the pairs were kept. Each gets the rating that the model predicts, or the mean."""
    items = seen["columns"]
    values = np.full(len(items), model["mean_rating"] if model["has_values"] else 1, np.float32)
    ranks = model["model"] == "TruncatedSVD" or model["options"].get("objective") == "ranking"
    if ranks or not model["has_values"] or "user_factors" not in model:
        return values
    users = np.repeat(np.arange(len(seen["offsets"]) - 1), np.diff(seen["offsets"]))
    for at in spans(len(items), 1 << 16):
        factors = model["user_factors"][users[at]], model["item_factors"][items[at]]
        biases = model["user_biases"][users[at]] + model["item_biases"][items[at]]
        values[at] = model["global_mean"] + biases + np.einsum("pk,pk->p", *factors)
    return values.clip(*model["scale"])


def _model_part_1(old: Tree) -> Tree:
    name, options = old["model"], dict(old["options"])
    state: Any = None
    if "catalog" in options:
        columns = {key: pairs_tree(options["catalog"][key]) for key in ("texts", "numbers")}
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
        state["history"] = [pairs_tree(epoch) for epoch in old["history"]]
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
    return _model_part_3(old, trainset) | {"trainset": trainset | further}


def _repeats_3(seen: Tree) -> Tree:
    """How a weight other than 1 came about was not kept."""
    matrix = seen["matrix"]
    places = np.flatnonzero(matrix["values"] != 1)
    entries = {
        "offsets": places.searchsorted(matrix["offsets"]),
        "columns": matrix["columns"][places],
        "values": np.full(len(places), ALL_SO_FAR, np.float32),
    }
    return {"matrix": matrix | entries, "times": seen["times"][places], "steps": None}


def _model_part_3(old: Tree, trainset: Tree) -> Tree:
    options, state = dict(old["options"]), old["state"]
    if old["model"] == "BayesianMF":
        state = state | {"user_moment": None}
    by_default = "rating" if trainset["has_values"] else "ranking"
    if old["model"] == "FunkSVD" and (options["objective"] or by_default) == "ranking":
        # New users were fitted with another shrinkage than training had.
        folding = {
            "regularization": 0.007,
            "prior_strength": 3 * min(trainset["pairs_at_fit"] / 1000, 1),
        }
        options |= {name: value for name, value in folding.items() if options[name] is None}
    if old["model"] == "Hybrid":
        ranking_model = _model_part_3(state["ranking_model"], trainset)
        blend = state["lists"] and blend_3(state["lists"], ranking_model, trainset)
        state = {
            "rating_model": state["rating_model"],
            "ranking_model": ranking_model,
            "learnt_blend": blend,
        }
    return old | _with_newer_catalogs({"options": options, "state": state})


def _with_newer_catalogs(node: Any) -> Any:
    """Any model may hold a catalogue, anywhere among its options or in its state."""
    if isinstance(node, list):
        return list(map(_with_newer_catalogs, node))
    if not isinstance(node, dict):
        return node
    if set(node) - {"$class"} == {"vocabulary", "texts", "numbers"}:
        return node | {"categories": pairs_tree({}), "vectors": pairs_tree({})}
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
        "events": 0,
        "test_fingerprint": None,
    }


def _store_2(old: Tree) -> Tree:
    """How it was split no longer changes a model."""
    return {key: value for key, value in old.items() if key != "held_out"}


# By format, and the version that each step starts from.
MIGRATIONS: dict[tuple[str, int], Callable[[Tree], Tree]] = {
    ("model", 1): _model_1,
    ("model", 2): _model_2,
    ("model", 3): _model_3,
    ("checkpoint", 1): _checkpoint_1,
    ("store", 1): _store_1,
    ("store", 2): _store_2,
}
