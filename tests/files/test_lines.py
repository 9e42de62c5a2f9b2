"""Every line that is not empty is read, or counted aloud, or named in an error."""

import csv
import io
import re
import warnings
from random import Random

import pytest
from support import ROOT, rows

import funkrec as fr
from funkrec.files import unpacking
from funkrec.kernels import _quotes

REPORTED = ROOT / "tests/reported"
REVIEWS = ['"Great', 'on 12" vinyl', 'size 12"', '"so" so', '"', '""', '"""', "fine", "", "it's"]
no_warnings = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[97, 1 << 21])
def _any_piece_size(request, monkeypatch):
    monkeypatch.setattr(unpacking, "PIECE_BYTES", request.param)


def read_and_counted(read, path, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = read(path, **options)
    counts = (re.search(r"([\d,]+) (row|line)", str(one.message)) for one in caught)
    return result, sum(int(count[1].replace(",", "")) for count in counts if count)


@no_warnings
def test_the_reported_files():
    assert len(fr.read_ratings(REPORTED / "stray-quotes.tsv")) == 5
    with pytest.warns(fr.DataWarning, match="skipped 2 line"):
        assert fr.read_ratings(REPORTED / "counts-above.dat").values.tolist() == [120, 8, 40, 7, 66]
    with pytest.raises(ValueError, match=r"line 4: the user id is missing.*--skip-bad-rows"):
        fr.read_ratings(REPORTED / "guest-orders.csv")
    with pytest.warns(fr.DataWarning, match="skipped 1 row.* no user id"):
        orders = fr.read_ratings(REPORTED / "guest-orders.csv", skip_bad_rows=True)
    assert rows(orders) == [(501, "A1", 2), (501, "B2", 1), (502, "B2", 3), (502, "C3", 1)]


@pytest.mark.usefixtures("_any_piece_size")
@no_warnings
def test_unquoted_tabs_read_whole(write):
    for seed in range(150):
        random = Random(seed)
        names = random.sample(["user", "item", "rating", "title", "review"], 5)
        table = [
            dict(zip(["title", "review"], random.choices(REVIEWS, k=2), strict=True))
            | {"user": n, "item": random.choice(['"a', 'b"', "c"]), "rating": n % 5}
            for n in range(random.randint(1, 12))
        ]
        lines = [names, *([str(row[name]) for name in names] for row in table)]
        ratings = fr.read_ratings(write("".join("\t".join(line) + "\n" for line in lines)))
        assert rows(ratings) == [(row["user"], row["item"], row["rating"]) for row in table], seed


@pytest.mark.usefixtures("_any_piece_size")
@pytest.mark.parametrize("separator", ",;\t")
@no_warnings
def test_valid_files_read_whole(write, separator):
    texts = [*REVIEWS, "two\nlines", 'a, b;\tc\n\n"d"\n', "1,2\n3;4", "\n" * 60]
    for seed in range(60):
        random, text = Random(seed), io.StringIO()
        table = [(random.choice(texts), n, 'a 12"', n % 5, random.choice(texts)) for n in range(9)]
        header = ("title", "user", "item", "rating", "review")
        csv.writer(text, delimiter=separator).writerows([header, *table])
        # People leave an inch mark bare.
        content = text.getvalue().replace('"a 12"""', 'a 12"', seed % 5)
        assert rows(fr.read_ratings(write(content))) == [row[1:4] for row in table], seed


@pytest.mark.usefixtures("_any_piece_size")
@pytest.mark.parametrize("skip", [False, True])
def test_no_line_goes_missing(write, skip):
    faults = [
        *("# note", "{n}", "{n},{n}", ",{n},1,x", "{n},,1,x", "{n},{n},,x", "{n},{n},NA,x", ",,,x"),
        *("{n},{n},bad,x", "{n},{n},1,x,y", "user,item,rating,review", "reader,book,5,x", ",{n},,"),
    ]
    for seed in range(250):
        random = Random(seed)
        lines = [*["A title"] * (seed % 3 == 0), *["user,item,rating,review"] * (seed % 4 > 0)]
        for n in range(1, random.randint(6, 20)):
            good = f"{n},{n},3,{random.choice(REVIEWS)}"
            lines.append(random.choice(faults).format(n=n) if random.random() < 0.1 else good)
        text = "".join(line + random.choice(["\n", "\r\n", "\n\n"]) for line in lines)
        try:
            ratings, counted = read_and_counted(fr.read_ratings, write(text), skip_bad_rows=skip)
        except ValueError as error:
            assert re.search(r"line \d|column", str(error)), seed
        else:
            has_header = "user,item,rating,review" in lines[:3]
            assert len(ratings) + ratings.merged_repeats + counted + has_header >= len(lines), seed


@no_warnings
def test_a_quote_that_a_later_one_happens_to_close(write):
    lines = [f"{n + 1},1,4,fine" for n in range(10_000)]
    lines[500], lines[9000] = '501,1,4,"Great', '9001,1,4,size 12"'
    assert len(fr.read_ratings(write("\n".join(lines)))) == 10_000
    path = write("\n".join([*lines[499:502], lines[9000]]))
    with pytest.warns(fr.DataWarning, match=r"2 line.*below line 2.*--no-quotes"):
        assert len(fr.read_ratings(path)) == 2
    assert len(fr.read_ratings(path, quotes=False)) == 4
    assert len(fr.read_ratings(path, quotes=True)) == 2


@pytest.mark.parametrize(
    ("cell", "meant"), [(' "a, b"', "a, b"), ('"27", black"', None), ('"a 12" b, c"', 'a 12" b, c')]
)
def test_quotes_as_people_type_them(write, cell, meant):
    path = write(f"user,item,rating\n1,{cell},3\n2,z,3\n")
    if meant is None:
        with pytest.raises(ValueError, match="line 2 has 4 fields"):
            fr.read_ratings(path)
    else:
        assert fr.read_ratings(path).items.tolist() == [meant, "z"]


def test_a_line_that_may_be_data_is_not_silently_a_header(write):
    with pytest.warns(fr.DataWarning, match="took 1 line for a header"):
        fr.read_ratings(write("ann,tea,good\nbob,tea,4\n"), user=0, item=1, rating=2)
    assert len(fr.read_ratings(write("ann,tea,1\nbob,tea,4\n"), user="0", item="1")) == 2
    assert len(fr.read_ratings(write("#a,tea,1\nbob,tea,4\n"), skip_lines=0)) == 2
    assert len(fr.read_ratings(write("2 1 2\n1 1 4\n2 1 5\n"), skip_lines=1)) == 2


def test_mended_text_is_standard_csv():
    for seed in range(3000):
        random = Random(seed)
        text = "".join(random.choices('"""",,\n\n a1', k=random.randint(0, 30))) + "\n"
        mended = bytearray(text.encode())
        assert _quotes.mend(mended, ord(","), seed % 4, True, False)[0] == len(text)
        assert sorted(mended.replace(b"\x1a", b'"')) == sorted(text.encode())
        list(csv.reader(io.StringIO(re.sub(r'" +(?=[,\n])', '"', mended.decode())), strict=True))


@pytest.mark.filterwarnings("ignore::funkrec.DataWarning")
@pytest.mark.parametrize(
    "read",
    [
        fr.read_ratings,
        fr.read_items,
        lambda path: fr.read_ratings(path, skip_bad_rows=True),
        lambda path: fr.read_ratings(path, layout="lists"),
        lambda path: fr.read_ratings(path, layout="wide"),
    ],
)
def test_fuzzed_files_give_a_result_or_a_clear_error(write, read):
    samples = [path.read_bytes() for path in sorted(ROOT.glob("tests/[sr]*/*.[ctdi]*"))]
    samples.append(b'{"user": 1, "item": "a", "rating": 2, "time": "2020-01-01"}\n' * 3)
    noise = [*(bytes([byte]) for byte in b"\"\n\r,;\t :#'.-0e{}[]\0\xff"), b"NA", b"::", b"1e999"]
    for seed in range(250):
        random = Random(seed)
        content = bytearray(random.choice(samples))
        for _ in range(random.randint(1, 4)):
            at = random.randrange(len(content) + 1)
            content[at : at + random.choice([0, 0, 1, 9, 99])] = random.choice(noise)
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                assert len(read(write(bytes(content)))) or "ratings" in str(caught[-1].message)
        except ValueError as error:
            assert "ratings.csv" in str(error) or re.search(
                "no ratings|like counts|ratings are 0", str(error)
            )
