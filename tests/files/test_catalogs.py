import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import CLEAN, ROOT, SAMPLES, rows, shared_file

import funkrec as fr

REPORTED = ROOT / "tests/reported"
FLAGS = "|0|0|0|0|0|{}|0|0|{}" + "|0" * 10


@pytest.mark.filterwarnings("ignore::funkrec.DataWarning")
@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n2,"Amélie, Le (2001)",Comedy|Drama\n1,Up: 2 (2009),Drama\n',
        "2::Amélie, Le (2001)::Comedy|Drama\n1::Up: 2 (2009)::Drama\n".encode("cp1252"),
        "Films;;\n;;\nGENRE;Title;ID\nComedy, Drama;Amélie, Le (2001);2\n"
        "['Drama'];Up: 2 (2009);1\n;;\n",
        f"2|Amélie, Le (2001)|01-Jan-2001||url{FLAGS.format(1, 1)}\n"
        f"1|Up: 2 (2009)|||url{FLAGS.format(0, 1)}\n",
    ],
)
def test_layouts(write, content):
    catalog = fr.read_items(write(content))
    assert catalog.titles([2, 1, 3]).tolist() == ["Amélie, Le (2001)", "Up: 2 (2009)", ""]
    assert catalog.genres == ["Comedy", "Drama"]
    assert catalog.numbers["year"].tolist() == [2009, 2001]


def test_a_frame_with_lists_text_and_numbers():
    columns = {
        "sku": ["a", "b"],
        "genres": [["X", "Y"], []],
        "about": ["red", None],
        "price": [2.5, None],
        "shop_id": [1, 2],
    }
    catalog = fr.read_items(pd.DataFrame(columns))
    assert (catalog.genres, list(catalog.numbers), catalog.texts["text"][0]) == (
        ["X", "Y"],
        ["price"],
        "red",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,title\n1,A\n\n1,B\n", "line 4: the item 1 is listed twice"),
        ("id,title\n1,A\n,B\n", "line 3: the item id is missing"),
        ("id,title\n1,A\nid,title\n", "line 3: the header appears again"),
        ("id,title\n1,A\n2,B,C\n", "line 3 has 3 fields.*--items-skip-bad-rows"),
        ("id,price\n1,2\nTotal,2\n", "line 3: this is a row of totals"),
        ("title,genres\nA,B\n", "no item column"),
    ],
)
def test_errors(write, content, message):
    with pytest.raises(ValueError, match=message):
        fr.read_items(write(content))


def test_gaps_words_and_currency_among_numbers(write):
    episodes = fr.read_items(REPORTED / "catalogue-unknown-number.csv").numbers["episodes"]
    np.testing.assert_array_equal(episodes, [12, 24, np.nan])
    prices = fr.read_items(REPORTED / "catalogue-currency.csv").numbers["price"]
    assert prices.tolist() == [12.5, 3.25, 7]
    with pytest.warns(fr.DataWarning, match="line 4: the price 'cheap' is not a number, so 1 item"):
        catalog = fr.read_items(write("id;price\n1;1.200,50 €\n2;3 €\n3;cheap\n4;NA\n"))
    np.testing.assert_array_equal(catalog.numbers["price"], [1200.5, 3, np.nan, np.nan])


def test_labels_parted_by_spaces(write):
    genres = fr.read_items(REPORTED / "spaced-genres.item").genres
    assert genres == ["Action", "Comedy", "Drama", "Horror"]
    printed = {"id": [1], "genres": [str([{"id": 1, "name": "Kids' TV"}, {"name": "War"}])]}
    assert fr.read_items(printed).genres == ["Kids' TV", "War"]
    path = write("id,genres\n1,Film Noir\n2,NA\n")
    assert fr.read_items(path).genres == ["Film Noir"]
    assert fr.read_items(path, label_separator=" ").genres == ["Film", "Noir"]


def test_every_source_gives_the_same_catalogue(tmp_path):
    genres = [["Health, Mind", "X"], None, ["X", None]]
    columns = {
        "item": [3, 1, 2],
        "title": ["C", "A", "B"],
        "genres": genres,
        "price": [1.5, None, 2],
    }
    frame = pd.DataFrame(columns)
    frame.set_axis([9, 5, 7]).to_parquet(tmp_path / "a.parquet")
    frame.to_parquet(tmp_path / "parts", partition_cols=["item"], index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for source in [*tmp_path.iterdir(), frame, pl.DataFrame(columns), columns]:
        catalog = fr.read_items(source)
        assert catalog.titles([1, 2, 3]).tolist() == ["A", "B", "C"]
        assert (catalog.genres, list(catalog.numbers)) == (["Health, Mind", "X"], ["price"])
        np.testing.assert_array_equal(catalog.numbers["price"], [np.nan, 2, 1.5])


def test_stray_quotes_and_bad_rows(write):
    titles = ['"Great', "Plain", '"Weird Al" Live', 'Mix 12"']
    text = "id\ttitle\n" + "".join(f"{n}.0\t{title}\n" for n, title in enumerate(titles))
    assert fr.read_items(write(text)).titles(range(4)).tolist() == titles
    with pytest.warns(fr.DataWarning, match="skipped 1 row") as caught:
        catalog = fr.read_items(write("id,title\n1,A\n,B\n1,C\n2,D,E\n"), skip_bad_rows=True)
    assert (catalog.titles(catalog.item_ids).tolist(), len(caught)) == (["A"], 3)


def test_the_shared_sets():
    films = fr.read_items(
        shared_file("ml-latest-small/movies.csv"), tags=shared_file("ml-latest-small/tags.csv")
    )
    assert (len(films), len(films.genres), films.texts["tags"][0]) == (9742, 19, "pixar|pixar|fun")
    films = fr.read_items(shared_file("movietweetings-100k/movies.dat"))
    assert len(films) == 10_506
    assert films.titles("0002844")[0].startswith("Fantômas - À l'ombre")


def test_datasets_are_downloaded_checked_and_cached(tmp_path, monkeypatch):
    served = tmp_path / "ml-100k.zip"
    with zipfile.ZipFile(served, "w") as archive:
        archive.write(SAMPLES / "tabs.data", "ml-100k/u.data")
        archive.writestr("ml-100k/u.item", "0031|A film (1999)|Drama\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(fr.datasets, "URL", f"http://127.0.0.1:{server.server_port}/")
        try:
            with pytest.raises(ValueError, match="SHA256"):
                fr.datasets.movielens("100k", cache=tmp_path / "cache")
            monkeypatch.setitem(
                fr.datasets.CHECKSUMS, "100k", hashlib.sha256(served.read_bytes()).hexdigest()
            )
            assert rows(fr.datasets.movielens("100k", cache=tmp_path / "cache")) == CLEAN
        finally:
            server.shutdown()
    assert fr.datasets.movielens_items("100k", cache=tmp_path / "cache").genres == ["Drama"]
