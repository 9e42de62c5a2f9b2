import numpy as np
import pytest
from support import shared_file

import funkrec as fr

FILMS = {
    "id": [1, 2, 3, 4, 5, 6],
    "title": [
        "Laughs (1990)",
        "Giggles (2005)",
        "Screams (1991)",
        "Love (1995)",
        "Fear (2020)",
        "Jokes (2020)",
    ],
    "genres": ["Comedy", "Comedy|Romance", "Horror", "Romance", "Horror", "Comedy"],
    "plot": [
        "a clown",
        "a clown weds",
        "a ghost",
        "a wedding",
        "the ghost returns",
        "clown school",
    ],
}


@pytest.fixture
def ratings():
    return fr.Ratings([1, 1, 1, 2, 2, 2, 3, 3], [1, 2, 3, 1, 3, 4, 1, 2], [5, 5, 1, 1, 5, 5, 4, 5])


def test_content_recommends_unrated_items_by_taste(ratings):
    model = fr.ContentBased(fr.read_items(FILMS)).fit(ratings)
    assert model.recommend([1, 2], n=1).items.tolist() == [6, 5]
    assert model.similar_items(3, n=1).items.tolist() == [5]
    assert model.recommend_for({3: 5, 1: 1, 2: 1}, n=1).items.tolist() == [5]


def test_one_rating_leans_on_what_is_popular(movielens):
    catalog = fr.read_items(shared_file("ml-latest-small/movies.csv"))
    for model in (
        fr.Hybrid(),
        fr.FunkSVD(),
        fr.ItemKNN(),
        fr.UserKNN(),
        fr.TruncatedSVD(),
        fr.ContentBased(catalog),
    ):
        top = model.fit(movielens).recommend_for({1: 5})
        assert np.median(model.item_counts[model.item_ids.searchsorted(top.items)]) > 50, model


def test_knowledge_filters_and_damps(ratings):
    model = fr.KnowledgeBased(fr.read_items(FILMS), damping=2).fit(ratings)
    top = model.top(["COMEDY", "romance"])
    mean = ratings.values.mean()
    assert top.items.tolist() == [2, 4, 1, 6]
    np.testing.assert_allclose(
        top.scores, [(10 + 2 * mean) / 4, (5 + 2 * mean) / 3, (10 + 2 * mean) / 5, mean]
    )
    assert model.top(["Comedy", "Romance"], match="all").items.tolist() == [2]
    assert model.top(year=(1990, 1995)).items.tolist() == [4, 1, 3]
    assert model.top("Horror", year=(2000, None)).items.tolist() == [5]
    with pytest.raises(ValueError, match=r"'Western' is unknown.*'Comedy', 'Horror', 'Romance'"):
        model.top("Western")
    with pytest.raises(ValueError, match=r"'price'.*year"):
        model.top(price=(0, 5))


@pytest.mark.parametrize("rated", ["10", "007"])
def test_ids_from_files_match_across_types(write, rated):
    catalog = fr.read_items(
        write(f"item,genres\n10,A\n11,A\n{'12' if rated == '007' else '012'},B\n", "items.csv")
    )
    ratings = fr.read_ratings(write(f"user,item,rating\n1,11,5\n2,{rated},4\n"))
    top = fr.ContentBased(catalog).fit(ratings).recommend(1, n=1)
    assert top.items.tolist() == ["10"]
