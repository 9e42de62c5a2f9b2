"""The recommenders. Each adds learning and scoring over indices to `base.Model`."""

# Each model's name on the command line, and its class.
MODEL_NAMES = {
    "hybrid": "Hybrid",
    "funksvd": "FunkSVD",
    "bayesian": "BayesianMF",
    "truncated-svd": "TruncatedSVD",
    "user-knn": "UserKNN",
    "item-knn": "ItemKNN",
    "content": "ContentBased",
    "knowledge": "KnowledgeBased",
    "baseline": "Baseline",
    "popular": "Popular",
}
