from numpy import ndarray

PANEL_ITEMS: int

def predict_pairs(
    user_factors: ndarray,
    item_factors: ndarray,
    user_biases: ndarray,
    item_biases: ndarray,
    mean: float,
    users: ndarray,
    items: ndarray,
    predictions: ndarray,
) -> None: ...
def score_items(
    queries: ndarray,
    query_offsets: ndarray,
    all_panels: list[ndarray],
    item_offsets: ndarray,
    scores: ndarray,
) -> None: ...
def hide(
    scores: ndarray,
    rows: ndarray,
    offsets: ndarray,
    columns: ndarray,
    wanted: ndarray | None = None,
) -> None: ...
def fill_panels(factors: ndarray, panels: ndarray) -> None: ...
def select_best(scores: ndarray, best: ndarray, best_scores: ndarray) -> None: ...
def dots_at(vectors: ndarray, rows: ndarray, wanted: ndarray, dots: ndarray) -> None: ...
def add_products(queries: ndarray, panels: ndarray, sums: ndarray) -> None: ...
