"""Brings the closed blend of model formats 2 and 3 to one with a part for each signal."""

from typing import Any

import numpy as np

from funkrec.linalg.dense import second_moment

Tree = dict[str, Any]

CLASSES = {
    "walk": "RP3beta",
    "regression": "EASE",
    "follows": "Transitions",
    "low-pass": "Spectral",
    "content": "Content",
    "factors": "Factors",
    "popularity": "Popularity",
    "trend": "Trend",
    "repeats": "Repeats",
}
COLD_WEIGHTS = {
    "popularity/scores/0": 1.0,
    "trend/scores/1": 0.5,
    "trend/scores/2": 0.5,
    "factors/scores/0": 0.1,
}
SETTINGS = {
    "decays": [1.0, 0.7, 0.2],
    "low_ratings": {"lukewarm": 0.75, "slope": 2.5, "short_history": 8},
    "general_damping": 0.5,
    "longest_context": 1000,
}


def pairs_tree(named: Any) -> Tree:
    """A dict as a file holds it."""
    return {"$pairs": [list(pair) for pair in dict(named).items()]}


def blend_3(lists: Tree, ranking_model: Tree, trainset: Tree) -> Tree:
    blend, signals = lists["blend"], lists["blend"]["signals"]
    forms = {
        "matrix": dict(signals["tables"]["$pairs"]),
        "embeddings": dict(signals["embeddings"]["$pairs"]),
        "scores": dict(signals["offsets"]["$pairs"]),
    }
    if trend := signals["trend"]:
        forms["scores"]["trend"] = _lifts(trend["counts"])
    terms = _term_names(forms, 3 if signals["is_ordered"] else 1, lists["has_factors"])
    names = [name for form in forms.values() for name in form]
    names += ["factors"] * lists["has_factors"] + ["repeats"] * (blend["repeats"] is not None)

    def part(name: str) -> Tree:
        notes = _ridge(ranking_model, trainset["item_counts"]) if name == "factors" else {}
        learnt = {form: found.get(name) for form, found in forms.items()}
        is_alone = name == "walk" and "popularity" not in names
        options = {"source_power": 0.7, "target_power": 0.2, "sharpness": 1.0} if is_alone else {}
        return {
            "signal": {"model": CLASSES[name], "options": options},
            "learnt": learnt | {"totals": None, "notes": pairs_tree(notes), "model": None},
            "matrix_scale": 1.0,
            "embedding_scale": 1.0,
        }

    weights = {
        "coefficients": pairs_tree(zip(terms, blend["coefficients"].copy(), strict=True)),
        "cold": pairs_tree(COLD_WEIGHTS),
        "gain": blend["gain"],
        "repeats": blend["repeats"],
    }
    kind = lists["kind"] if signals["is_ordered"] else "random"
    return {
        "parts": [part(name) for name in dict.fromkeys(names)],
        "weights": pairs_tree({{"random": "missing", "last": "last"}.get(kind, "next"): weights}),
        "settings": SETTINGS,
        "is_ordered": signals["is_ordered"],
        "horizon": trend and trend["horizon"],
        "longest_history": int(trainset["user_counts"].max()),
        "report": lists["report"],
        "left_out": pairs_tree({}),
        "stale_share": 1.0,  # it has no totals, so the first update learns the signals again
    }


def _term_names(forms: dict[str, Tree], profiles: int, has_factors: bool) -> list[str]:
    """In the order of the old coefficients."""
    counts = {
        f"{name}/{form}": profiles for form in ("matrix", "embeddings") for name in forms[form]
    }
    counts["factors/factors"] = has_factors
    counts |= {f"{name}/scores": scores.shape[1] for name, scores in forms["scores"].items()}
    counts["factors/scores"] = has_factors
    return [f"{name}/{line}" for name, count in counts.items() for line in range(count)]


def _lifts(counts: np.ndarray) -> np.ndarray:
    recent, ever = counts[:, :-1], counts[:, -1:]
    expected = ever * recent.sum(axis=0) / (ever.sum() or 1)
    return np.log((recent + 1) / (expected + 1)).astype(np.float32)


def _ridge(ranking_model: Tree, item_counts: np.ndarray) -> Tree:
    """The regression for a user's factors, which was worked out whenever a model was loaded."""
    state, options = ranking_model["state"], ranking_model["options"]
    rank, draws = state["item_factors"].shape[1], item_counts**0.35
    features = np.column_stack([state["item_factors"], np.ones(len(draws), np.float32)])
    shares = (draws / draws.sum() * state["item_biases"]).astype(np.float32)
    shrinkage = np.diag([6 * options["regularization"]] * rank + [0])
    return {
        "precision": np.diag([max(options["prior_strength"], 0.01)] * rank + [3.0]),
        "scaled_precision": shrinkage + 5 * second_moment(features, draws, None),
        "pull": -5 * np.einsum("r,rk->k", shares, features),
    }
