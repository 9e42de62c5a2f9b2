"""Encodings, ids, numbers and times as people save them."""

import re
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, rows

import funkrec as fr
from funkrec.data.ids import parse_integers
from funkrec.files import unpacking

REPORTED = ROOT / "tests/reported"
pytestmark = pytest.mark.filterwarnings("error")


def column_file(write, name, cells):
    return write(f"user\titem\t{name}\n" + "".join(f"{n}\t1\t{c}\n" for n, c in enumerate(cells)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_unicode_wherever_the_sample_is_cut(write, monkeypatch, encoding):
    path = write(("user,item\n" + "".join(f"{n},™é😀\n" for n in range(40))).encode(encoding))
    for size in range(200, 215):
        monkeypatch.setattr(unpacking, "PIECE_BYTES", size)
        assert fr.read_ratings(path).item_ids.tolist() == ["™é😀"]
    assert fr.read_ratings(REPORTED / "trademark.csv").item_ids.tolist() == ["Tetris™"]


@pytest.mark.parametrize(
    ("title", "encoding"),
    [("Amélie", "cp1252"), ("Преступление и наказание", "cp1251"), ("红楼梦和三国演义", "gbk")],
)
def test_other_encodings_are_named(write, title, encoding):
    path = write(("user,item\n" + "".join(f"{n},{title}\n" for n in range(9))).encode(encoding))
    with pytest.warns(fr.DataWarning, match=r"read as (Windows-125|GB).*encoding="):
        assert fr.read_ratings(path).item_ids.tolist() == [title]
    assert fr.read_ratings(path, encoding=encoding).item_ids.tolist() == [title]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_a_late_bad_byte_is_reported_with_its_line(write, monkeypatch, ending):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 101)
    with pytest.raises(ValueError, match=r"line 91 .*encoding= \(--encoding\)"):
        fr.read_ratings(write(("1,é,3".encode() + ending) * 90 + b"\xe9,1,3" + ending))


def test_ids_written_as_floats(write, monkeypatch, tmp_path):
    assert fr.read_ratings(REPORTED / "float-ids.csv").user_ids.tolist() == [7, 12, 30]
    assert fr.prepare(REPORTED / "float-ids.csv", tmp_path / "s").user_ids.tolist() == [7, 12, 30]
    assert fr.read_ratings(REPORTED / "float-ids.csv", user_type=int).user_ids[0] == 7
    assert fr.read_ratings(REPORTED / "float-ids.csv", user_type=str).user_ids[0] == "12.0"
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 32)
    text = "user,item\n" + "".join(f"{n},1.0\n" for n in range(20))
    assert fr.read_ratings(write(text + "20,1\n")).item_ids.tolist() == [1]
    assert fr.read_ratings(write(text + "20,1.1\n")).item_ids.tolist() == ["1.0", "1.1"]


def test_ids_that_are_gaps_or_damaged(write):
    assert fr.read_ratings(write('user,item\n1,a\n"1,000",a\n')).user_ids.tolist() == [1, 1000]
    assert fr.read_ratings(write("user,item\n1,a\n1.000,a\n")).user_ids.tolist() == ["1", "1.000"]
    with pytest.raises(ValueError, match="line 3: the user id is missing"):
        fr.read_ratings(write("user,item\n1,a\nNA,a\n"))
    assert fr.read_ratings(write("user,item\nDE,a\nNA,a\n")).user_ids.tolist() == ["DE", "NA"]
    with pytest.warns(fr.DataWarning, match="have been rounded"):
        fr.read_ratings(write("user,item\n1,9.78044E+12\n"))


def test_averages_are_not_ratings(write):
    with pytest.raises(ValueError, match="not ratings by users"):
        fr.read_ratings(REPORTED / "item-averages.csv")
    for header in ("movie,rating,votes", "movie,avg_rating,n", "tconst,averageRating,numVotes"):
        with pytest.raises(ValueError, match="no user column"):
            fr.read_ratings(write(f"{header}\n1,4.5,20\n2,3.1,7\n"))


def test_marks_for_a_gap(write):
    marks = ["", "NA", "NaN", "n/a", "NULL", "None", "\\N", "-", "?", "#N/A", "#DIV/0!", "99", "x"]
    with pytest.warns(fr.DataWarning, match=f"skipped {len(marks)} row"):
        ratings = fr.read_ratings(column_file(write, "rating", ["4", *marks]), missing=[99, "x"])
    assert rows(ratings) == [(0, 1, 4)]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1.234,5", "2.000", "0,25"], [1234.5, 2000, 0.25]),
        (["1 234", "1\xa0234,5", "1'234"], [1234, 1234.5, 1234]),
        (["$1,200", "-$3", "($4)", "USD 5", "\N{MINUS SIGN}6"], [1200, -3, -4, 5, -6]),
        (["1.125", "2.250"], [1.125, 2.25]),
    ],
)
def test_numbers(write, cells, numbers):
    assert fr.read_ratings(column_file(write, "count", cells)).weights.tolist() == numbers


@pytest.mark.parametrize(
    ("cell", "by_point", "by_comma"), [("1,250", 1250, 1.25), ("1.250", 1.25, 1250)]
)
def test_unclear_marks_are_not_guessed_silently(write, cell, by_point, by_comma):
    path = column_file(write, "count", [cell, "7"])
    with pytest.warns(fr.DataWarning, match="--decimal"):
        fr.read_ratings(path)
    assert fr.read_ratings(path, decimal=".").weights[0] == by_point
    assert fr.read_ratings(path, decimal=",").weights[0] == by_comma


@pytest.mark.parametrize(
    ("cell", "form", "fraction"),
    [
        ("45352.5", None, 0),
        ("45352,5", "serial", 0),
        ("01.03.24 12:00", None, 0),
        ("01.03.2024 12:00:00.25", None, 0.25),
        ("2024-03-01 12:00:00 UTC", None, 0),
        ("2024-03-01T12:00:00.5Z", None, 0.5),
        ("3/1/24 12:00:00,125 PM", "%m/%d/%y %I:%M:%S,%f %p", 0.125),
        ("20240301120000500", "%Y%m%d%H%M%S%f", 0.5),
    ],
)
def test_times(write, cell, form, fraction):
    times = fr.read_ratings(column_file(write, "date", [cell]), time_format=form).times
    assert times[0] == datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp() + fraction


def test_times_that_are_odd(write):
    assert fr.read_ratings(column_file(write, "review_date", ["35569"])).times[0] == 864_000_000
    with pytest.raises(ValueError, match=r"line 2.*%y for a year of two digits.*--no-times"):
        fr.read_ratings(column_file(write, "date", ["1/3/24"]), time_format="%d/%m/%Y")
    assert fr.read_ratings(column_file(write, "time", ["45352"])).times[0] == 45352
    path = column_file(write, "date", ["NA", "1970-01-02", "1970-01-02T01:00+01:00", "soon"])
    with pytest.warns(fr.DataWarning, match="skipped 1 row|1 event.* no time"):
        assert fr.read_ratings(path, skip_bad_rows=True).times.tolist() == [86400] * 3


def test_a_spreadsheets_dates_and_errors(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    table = [("user", "item", "rating", "time"), (1, "a", 4, 25570), (2, "a", "#DIV/0!", 25571)]
    for row in table:
        book.active.append(row)
    book.save(path)
    with pytest.warns(fr.DataWarning, match="skipped 1 row"):
        assert fr.read_ratings(path).times.tolist() == [86400]
    book.active.append((3, "#REF!", 4, 25570))
    book.save(path)
    with pytest.raises(ValueError, match="line 4: the item id is missing"):
        fr.read_ratings(path)


@given(st.lists(st.from_regex(r"-?[0-9]{1,20}|[0-9/:a é]{0,9}", fullmatch=True), min_size=1))
def test_integers_are_those_that_print_back_as_written(texts):
    numbers, exact = parse_integers(pa.array(texts * 3))
    for text, number, is_exact in zip(texts * 3, numbers.tolist(), exact, strict=True):
        is_integer = bool(re.fullmatch("0|-?[1-9][0-9]*", text)) and -(2**63) <= int(text) < 2**63
        assert is_exact == is_integer
        assert not is_exact or str(number) == text
