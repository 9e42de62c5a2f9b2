import bz2
import csv
import gzip
import io
import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CLEAN, SAMPLES, rows, shared_file

import funkrec as fr
from funkrec.files import unpacking

pytestmark = pytest.mark.filterwarnings("ignore::funkrec.DataWarning")

TEXT = (SAMPLES / "clean.csv").read_text()
FRAME = pd.DataFrame(CLEAN, columns=["user", "item", "rating"])


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("[!b]*")), ids=lambda path: path.name)
def test_samples(path):
    assert rows(fr.read_ratings(path, layout="wide" if path.stem == "wide" else "long")) == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", "\n\n  \n,,\n"),
        TEXT.replace(",", " , "),
        TEXT.replace(",", "   "),
        TEXT.replace(",", "|").upper(),
        TEXT.replace("\n", ",\n"),
        "sep=;\n" + TEXT.replace(",", ";"),
        "Ratings, exported in 2026\n\n" + TEXT,
        "# user ratings\n" + TEXT.partition("\n")[2],
        "% sym,weighted,graph\n" + TEXT.partition("\n")[2],
        "Ratings 2026,,\n" + TEXT.partition("\n")[2],
        TEXT.replace("item", "beer"),
        FRAME.to_csv(),
        FRAME.set_axis(range(3), axis=1).to_csv(index=False),
        FRAME.to_json(orient="records", lines=True),
    ],
    ids=range(16),
)
def test_files_as_people_save_them(write, content):
    assert rows(fr.read_ratings(write(content))) == CLEAN


def test_packed_and_binary_formats(write, tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("ml/movies.csv", "x")
        archive.writestr("ml/ratings.csv", TEXT)
    write(gzip.compress(TEXT.encode()), "a.csv.gz")
    write(bz2.compress(TEXT.encode()), "a[1].CSV.BZ2")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    for path in [*tmp_path.iterdir(), "-"]:
        assert rows(fr.read_ratings(path)) == CLEAN, path


def test_matrix_market(write):
    path = write("%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 0\n2 1 4.5 ", "a.mtx")
    assert rows(fr.read_ratings(path)) == [(1, 3, 0), (2, 1, 4.5)]


@pytest.mark.parametrize(
    "spelling",
    [
        "1365033600",
        "1365033600000",
        "2013-04-04",
        "2013-04-04T02:00:00+02:00",
        "04.04.2013",
        "4/4/2013 0:00",
        "4 Apr 2013",
        "20130404",
    ],
)
def test_times(write, spelling):
    assert (
        fr.read_ratings(write(f"user,item,rating,date\n1,1,1,{spelling}\n")).times[0] == 1365033600
    )


def test_day_and_month_are_never_guessed(write):
    text = "user,item,rating,date\n1,1,1,01/02/1970\n"
    with pytest.raises(ValueError, match=r"line 2.*time_format"):
        fr.read_ratings(write(text))
    assert fr.read_ratings(write(text), time_format="%m/%d/%Y").times[0] == 86400
    assert fr.read_ratings(write(text + "1,2,1,13/02/1970\n")).times[0] == 31 * 86400


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((SAMPLES / "bad-rating.csv").read_text(), "line 3: the rating 'good'"),
        ((SAMPLES / "bad-timestamps-third.csv").read_text(), "holds times, not ratings.*rating=3"),
        ((SAMPLES / "wide.csv").read_text(), 'layout="wide"'),
        ("Title\n\n" + TEXT + "\n1,2,x\n", "line 11: the rating 'x'"),
        (TEXT + "1,2,inf\n", "line 8: the rating inf"),
        (TEXT + ",2,3\n", "line 8: the user id is missing"),
        (TEXT + "1,2\n", "line 8 has 2 fields"),
        (TEXT + "1,2,4,5\n", "line 8 has 4 fields"),
        ("1,2\n" + TEXT.partition("\n")[2], "line 1 has 2 fields"),
        ("7,31,good\n8,31,4\n", "line 1: the rating 'good'"),
        ("user;item;rating\n1;1;1,234\n", "line 2.*thousands"),
        ("user,item,price\n1,1,5\n", "no rating column"),
        ("user,item,score,stars\n1,1,5,5\n", "both 'score' and 'stars'"),
        ("a,b,c\n1,1,5\n", "no user column"),
        ('user,item\n1,"a\nb"\n3,c\n', "line 2.*quote was left open"),
        ("user,item\n1,10\nuser,item\n2,11\n", "line 3: the header appears again"),
        ("user,item,Bewertung,weight\n1,1,5,2\n", "'weight' may not be the rating"),
        ("0,1,10,4.5\n1,1,20,3\n2,2,10,5\n", "row number"),
        ("1,1,20240325\n1,2,20240326\n", "holds times"),
        ("%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 4,5", "line 3"),
        (b"PK\x03\x04\x00\x00\x08\x00", "not"),
    ],
)
def test_errors_name_the_file_and_the_cause(write, content, message):
    with pytest.raises(ValueError, match=f"ratings.csv: .*{message}"):
        fr.read_ratings(write(content))


@pytest.mark.parametrize(("content", "cause"), [("user,item\n", "no rows"), ("\n", "is empty")])
def test_a_file_without_rows_gives_nothing_to_fit(write, content, cause):
    with pytest.warns(fr.DataWarning, match=f"ratings.csv: .*{cause}"):
        nothing = fr.read_ratings(write(content))
    with pytest.raises(ValueError, match="no ratings for fit"):
        fr.Popular().fit(nothing)


def test_naming_columns_and_types(write):
    assert rows(fr.read_ratings(SAMPLES / "bad-timestamps-third.csv", rating=3)) == CLEAN
    named = fr.read_ratings(
        write("c,B,a\n5,031,1\n"), user="a", item="b", rating="c", user_type=str, item_type=int
    )
    assert rows(named) == [("1", 31, 5)]
    assert not fr.read_ratings(write("user,item,timestamp\n1,2,3\n")).has_values
    assert rows(fr.read_ratings(write("u,a,b\n1,99,-3\n"), layout="wide", missing=99)) == [
        (1, "b", -3)
    ]


def test_empty_ratings_are_counted_aloud(write):
    with pytest.warns(fr.DataWarning, match="skipped 2 row"):
        assert rows(fr.read_ratings(write(TEXT + "1,1,\n,,\n2,2, \n"))) == CLEAN


def test_late_surprises_are_kept_exactly(write):
    body = "".join(f"{n},{n % 50},4\n" for n in range(300_000))
    ratings = fr.read_ratings(
        [write(body + "300000,31,4.5\n"), write("300001,0031,1\n", "more.csv")]
    )
    assert rows(ratings)[-2:] == [(300000, "31", 4.5), (300001, "0031", 1)]
    with pytest.raises(ValueError, match="line 300001: the rating 'x'"):
        fr.read_ratings(write(body + "1,1,x\n"))


def test_the_netflix_layout_across_pieces(write, monkeypatch):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 64)
    text = "".join(
        f"{item}:\n" + "".join(f"{u},3,2005-09-06\n" for u in range(9)) for item in (1, 2)
    )
    assert rows(fr.read_ratings(write(text))) == [(u, item, 3) for u in range(9) for item in (1, 2)]
    with pytest.raises(ValueError, match="line 21: the rating 'x'"):
        fr.read_ratings(write(text + "9,x,2005-09-06\n"))


def test_the_first_piece_settles_how_dates_are_written(write, monkeypatch):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 64)
    text = "user,item,rating,rated_on\n0,0,1,13/01/1970\n"
    text += "".join(f"1,{item},1,02/01/1970\n" for item in range(20))
    assert fr.read_ratings(write(text)).times[-1] == 86400


def test_data_that_looks_like_a_header_stays_data(write):
    assert len(fr.read_ratings(write("user:1,item:1\nuser:2,item:2\n"))) == 2
    assert len(fr.read_items(write("1,Heat,Action\n2,Movie,Genre\n3,Bebop,Anime\n"))) == 3


def test_an_endless_line_is_refused(write):
    with pytest.raises(ValueError, match="longer than the limit"):
        fr.read_ratings(write(b"x" * (20 << 20)))


ID_TEXT = st.text('0123-ab é,;"', min_size=1, max_size=5).filter(lambda text: text == text.strip())


@given(
    st.dictionaries(st.tuples(ID_TEXT, ID_TEXT), st.integers(-9, 9), min_size=1),
    st.sampled_from(",;\t"),
)
def test_whatever_csv_writes_reads_back(write, table, separator):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows(
        [("user", "item", "rating"), *((*pair, value / 2) for pair, value in table.items())]
    )
    found = rows(fr.read_ratings(write(text.getvalue())))
    assert {(str(user), str(item)): 2 * value for user, item, value in found} == table


@given(
    st.binary(max_size=6),
    st.integers(0, len(TEXT)),
    st.sampled_from([".csv", ".gz", ".zip", ".xlsx", ".parquet", ".jsonl", ".mtx"]),
)
def test_damage_gives_ratings_or_a_clear_error(write, noise, place, ending):
    path = write(TEXT[:place].encode() + noise + TEXT[place:].encode(), f"damaged{ending}")
    try:
        with warnings.catch_warnings(action="ignore", category=fr.DataWarning):
            assert np.isfinite(fr.read_ratings(path).values).all()
    except ValueError as error:
        assert "damaged" in str(error)


def test_the_shared_sets(movielens):
    assert (len(movielens), len(movielens.user_ids), movielens.scale) == (100_836, 610, (0.5, 5))
    tweets = fr.read_ratings(shared_file("movietweetings-100k/ratings.dat"))
    assert (len(tweets), tweets.item_ids[0], tweets.scale) == (100_000, "0002844", (0, 10))


def test_json_lines_with_a_missing_id(write):
    lines = [{"user": 1, "item": 1, "rating": 2}, {"item": 1, "rating": 2}]
    with pytest.raises(ValueError, match="line 2: the user id is missing"):
        fr.read_ratings(write("\n".join(map(json.dumps, lines)), "a.jsonl"))
