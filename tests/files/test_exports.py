"""Exports of shops, apps and data lakes, read rightly or refused with advice that works."""

import json
from decimal import Decimal

import dask.dataframe
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import REPORTED, rows

import funkrec as fr

pytestmark = pytest.mark.filterwarnings("error::funkrec.DataWarning")


@pytest.mark.parametrize("title", ["Café Society", "Léon", "Ça ira"])
def test_a_doubtful_encoding_is_refused(write, title):
    path = write(f"1,{title},4\n2,Heat,3\n".encode("cp1252"))
    with pytest.raises(ValueError, match=r"encoding= \(--encoding\).*cp1252"):
        fr.read_ratings(path)
    assert fr.read_ratings(path, encoding="cp1252").items[0] == title


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_tables_with_a_log_are_refused(tmp_path, mark, name):
    table = tmp_path / "lake/table"
    for path in (table / mark, table / "data/a.parquet"):
        path.parent.mkdir(parents=True)
        pd.DataFrame({"user": [1], "item": [1]}).to_parquet(path)
    for folder in (table, table / "data", table.parent):
        for read in (fr.read_ratings, fr.read_items):
            with pytest.raises(ValueError, match=f"{name}.*deleted rows.*from_frame"):
                read(folder)


def test_codes_are_labels(write):
    people = fr.read_people(REPORTED / "people-codes.csv")
    assert (list(people.numbers), people.categories["zip"][0]) == (["age"], "02139")
    assert people.categories["occupation"][1] == "17"
    frame = pd.DataFrame({"user": [1, 2, 3], "job": [4, 17, 4], "size": ["1", "5+", "2"]})
    frame["area"], frame["group"] = ["10115", "80331", "10115"], pd.Categorical([7, 8, 7])
    for source in (frame, pl.from_pandas(frame.astype({"group": str})), pa.table(frame)):
        people = fr.read_people(source)
        assert (list(people.numbers), people.categories["size"][1]) == (["job"], "5+")
    assert list(fr.read_people(frame, labels="job", numbers=["area"]).numbers) == ["area"]
    path = write("item,aisle,size\n1,4,1\n2,17,5+\n3,4,2\n")
    assert list(fr.read_items(path, labels=["aisle"]).categories) == ["aisle", "size"]
    with pytest.raises(ValueError, match="named for two purposes"):
        fr.read_items(path, labels=["aisle"], numbers=["aisle"])


def test_embeddings_are_vectors(tmp_path):
    vectors = [[0.5, -0.25], [-0.5, 0.25], [1.0, -0.5], None]
    frame = pd.DataFrame({"item": range(4), "embedding": vectors})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, *tmp_path.iterdir()):
        model = fr.ContentBased(fr.read_items(source)).fit(fr.Ratings([1], [0]))
        alike = model.similar_items(0)
        assert alike.items.tolist() == [2, 3, 1]
        np.testing.assert_allclose(alike.scores, [1, 0, -1], atol=1e-6)
    model.save(tmp_path / "model")
    assert fr.load(tmp_path / "model").catalog.vectors["embedding"][1].tolist() == vectors[1]
    whole = fr.read_people({"user": [1], "taste": ["1 -2"]}, vectors="taste")
    assert whole.vectors["taste"].tolist() == [[1, -2]]
    with pytest.raises(ValueError, match="row 1: the e has 1 numbers, and the first has 2"):
        fr.read_items({"item": [1, 2], "e": [[0.5, 1.0], [2.0]]}, vectors="e")


def test_lines_that_start_with_their_length(write):
    path = write("2 7 8\n3 7 9 5\n2 5 6\n")
    with pytest.raises(ValueError, match=r"number of its items.*user=False.*user=0"):
        fr.read_ratings(path, layout="lists")
    events = fr.read_ratings(path, layout="lists", user=False).events
    assert (events.users.tolist(), events.items.tolist()) == (
        [0, 0, 1, 1, 1, 2, 2],
        [7, 8, 7, 9, 5, 5, 6],
    )
    assert fr.read_ratings(path, layout="lists", user=0).user_ids.tolist() == [2, 3]


def test_baskets_without_users():
    path = REPORTED / "baskets.csv"
    baskets = fr.read_ratings(path, layout="lists", user=False)
    assert (len(baskets.user_ids), len(baskets)) == (4, 8)
    assert len(fr.read_ratings([path, path], layout="lists", user=False).user_ids) == 8
    frame = {"items": [["a", "b"], ["a"]]}
    assert fr.Ratings.from_frame(frame, layout="lists", user=False).users.tolist() == [0, 0, 1]


def test_zeros_that_may_stand_for_no_rating():
    path = REPORTED / "shelf-zero-unrated.csv"
    with pytest.raises(ValueError, match=r"missing=0 .*scale=\(0, 5\)"):
        fr.read_history(path, time=False)
    with pytest.warns(fr.DataWarning, match="skipped 2 row|'Date Read'|no time"):
        assert fr.read_history(path, missing=0) == {11: 5, 13: 4}
    assert fr.read_history(path, time=False, scale=(0, 5))[12] == 0
    with pytest.warns(fr.DataWarning, match="missing=0"):
        fr.Ratings.from_frame({"user": range(4), "item": [1] * 4, "rating": [0, 0, 8, 9]})


def test_an_empty_quantity_counts_once():
    path = REPORTED / "ga4-empty-quantity.csv"
    found = fr.read_ratings(path, event_weights={"view_item": 1, "purchase": 5})
    assert rows(found) == [("v1", "mug", 11), ("v2", "cap", 1), ("v2", "mug", 1)]
    with pytest.warns(fr.DataWarning, match="3 row.* no weight, and count as 1"):
        assert fr.read_ratings(path).weights.tolist() == [3, 1, 1]


def test_an_id_may_start_like_a_comment(write):
    assert len(fr.read_ratings(write("#a,tea,1\n#b,jam,2\nbob,tea,4\n"))) == 3
    assert len(fr.read_ratings(write("#1001,7,1\n#1002,8,2\n"))) == 2
    assert len(fr.read_ratings(write("#a 1 2\nb 3\n"), layout="lists")) == 3
    with pytest.warns(fr.DataWarning, match="skipped 1 line"):
        assert len(fr.read_ratings(write("#exported,by,me\nbob,tea,4\n"))) == 1


def test_ids_stay_as_they_were_written(write):
    ids = pa.array([Decimal(0), Decimal(7)], pa.decimal128(38, 10))
    assert fr.Ratings.from_frame(pa.table({"user": ids, "item": ids})).users.tolist() == [0, 7]
    path = write('{"user": "2024-03-01", "item": ["2024-03-02"]}\n', "a.jsonl")
    assert rows(fr.read_ratings(path, layout="lists")) == [("2024-03-01", "2024-03-02", 1)]


def test_a_hidden_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    for sheet, item in [(book.active, "hidden"), (book.create_sheet(), "shown")]:
        sheet.append(["user", "item"])
        sheet.append([1, item])
    book.active = 1
    book.worksheets[0].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert fr.read_ratings(tmp_path / "a.xlsx").items.tolist() == ["shown"]


def test_one_error_names_all_that_is_missing(write):
    path = REPORTED / "wide-header.csv"
    for options, roles in [({}, 'user="...", item="..."'), ({"user": "Email"}, 'with item="..."')]:
        with pytest.raises(ValueError, match=f"'Lineitem name'.*{roles}, rating=.*rating=False"):
            fr.read_ratings(path, **options)
    assert len(fr.read_ratings(path, user="Email", item="Lineitem name", rating=False)) == 2
    with pytest.raises(ValueError, match="'c59' and 40 more"):
        fr.Ratings.from_frame({f"c{n}": [1] for n in range(100)})
    with pytest.raises(ValueError, match=r"no user column, and both 'sku' and 'product'"):
        fr.read_ratings(write("mail,sku,product,shop\na,1,c,d\n"), rating=False)
    with pytest.raises(ValueError, match=r"may be a header.*'mail', 'sku'.*user=0, item=1"):
        fr.read_ratings(write("mail,sku\nann,mug\n"))


def test_a_json_array(write):
    plays = fr.read_ratings(REPORTED / "plays-array.json")
    assert (len(plays.events), len(plays.user_ids), np.ptp(plays.times[:2])) == (3, 2, 240)
    long_line = json.dumps([{"user": 1, "item": 1, "note": "x" * (17 << 20)}])
    assert len(fr.read_ratings(write(long_line, "a.json"), rating=False)) == 1
    with pytest.raises(ValueError, match="row 2 is not a JSON object"):
        fr.read_ratings(write('[{"user": 1, "item": 1}, 5]', "a.json"))


@pytest.mark.parametrize("cell", ["x" * (17 << 20), '"' + "x\n" * (9 << 20) + '"'], ids=len)
def test_a_line_just_past_the_limit(write, cell):
    with pytest.raises(ValueError, match=r"line \d"):
        fr.read_ratings(write(f"user,item\n1,{cell}\n2,b\n"))


def test_a_lazy_frame_is_refused():
    frame = pd.DataFrame({"user": [1], "item": [1]})
    for lazy in (dask.dataframe.from_pandas(frame), pl.from_pandas(frame).lazy()):
        for read in (fr.Ratings.from_frame, fr.read_items):
            with pytest.raises(TypeError, match=r"is lazy: pass its \.(compute|collect)\(\)"):
                read(lazy)


@pytest.mark.parametrize("cell", ["0.12 0.95 0.40", "0.12,0.95,0.40", "(0.12; 0.95; 0.4)"])
def test_vectors_without_brackets(cell):
    catalog = fr.read_items({"item": [1, 2], "x": [cell, cell], "embedding": [[1, 2], [3, 4]]})
    np.testing.assert_allclose(catalog.vectors["x"][0], [0.12, 0.95, 0.4], 1e-6)
    assert catalog.vectors["embedding"].tolist() == [[1, 2], [3, 4]]


def test_ragged_lists_of_fractions_stay_text():
    sizes = {"sizes": [[7.5, 8.0], [9.5]], "printed": ["[7.5, 8]", "[9.5, 10, 11]"]}
    assert not fr.read_items({"item": [1, 2]} | sizes).vectors


def test_one_persons_zeros_among_many_ratings(write):
    values = [0] * 40 + [1] * 5 + [2] * 25 + [3, 4, 5] * 57
    path = write("item,rating\n" + "".join(f"{n},{value}\n" for n, value in enumerate(values)))
    with pytest.raises(ValueError, match="missing=0"):
        fr.read_history(path)


def test_short_ragged_lists_are_evaluated(write):
    test = fr.Ratings([1, 2, 3], [11, 12, 5])
    assert fr.evaluate(write("1,10,11\n2,12\n3,10,99\n"), test, ["recall@2"])["recall@2"] == 2 / 3
