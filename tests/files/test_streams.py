"""Arrow readers and URLs as sources."""

import gzip

import pyarrow as pa
import pytest
from support import rows

import funkrec as fr
from funkrec.cli import run
from funkrec.data.tables import frames


def reader_of(table, size):
    return pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(size)))


@pytest.mark.parametrize("size", [100, 10**6])
def test_a_reader_gives_what_its_frame_does(purchases, size, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "PIECE_ROWS", 5000)
    table = pa.table(purchases.astype({"item": str}))
    expected = fr.Ratings.from_frame(table)
    for found in (
        fr.prepare(reader_of(table, size), tmp_path / "store"),
        fr.read_ratings(reader_of(table, size)),
    ):
        assert rows(found) == rows(expected)
        assert (found.events.sessions == expected.events.sessions).all()


def test_a_reader_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "PIECE_ROWS", 1000)
    schema, held = pa.schema({"user": pa.int64(), "item": pa.int64(), "note": pa.string()}), []

    def batches():
        for number in range(400):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch([[number] * 1000, range(1000), ["x" * 200] * 1000], schema)

    reader = pa.RecordBatchReader.from_batches(schema, batches())
    store = fr.prepare(reader, tmp_path / "store", rating=False, memory_limit="128MiB")
    assert len(store) == 400_000 and max(held) - held[0] < 400_000 * 200 / 5


def test_a_reader_that_fails_leaves_no_store(tmp_path):
    def batches():
        yield pa.record_batch({"user": [1], "item": [2]})
        raise ValueError("the connection was lost")

    reader = pa.RecordBatchReader.from_batches(
        pa.schema({"user": "int64", "item": "int64"}), batches()
    )
    with pytest.raises(ValueError, match="connection was lost"):
        fr.prepare(reader, tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_urls(purchases, tmp_path):
    expected = rows(fr.Ratings.from_frame(purchases))
    packed, folder = tmp_path / "a.csv.gz", tmp_path / "parts"
    packed.write_bytes(gzip.compress(purchases.to_csv(index=False).encode()))
    purchases[purchases["user"] < 20].to_parquet(folder, partition_cols=["user"])
    (folder / "_SUCCESS").touch()
    assert rows(fr.read_ratings(packed.as_uri())) == expected
    assert rows(fr.prepare(folder.as_uri(), tmp_path / "store")) == [
        r for r in expected if r[0] < 20
    ]
    assert run(["prepare", packed.as_uri(), "-o", str(tmp_path / "other")]) == 0
    assert rows(fr.open_store(tmp_path / "other")) == expected
    (tmp_path / "items.csv").write_text("item,title\n1,A\n")
    assert len(fr.read_items((tmp_path / "items.csv").as_uri())) == 1

    (folder / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta Lake"):
        fr.read_ratings(folder.as_uri())
    with pytest.raises(FileNotFoundError, match="absent"):
        fr.read_ratings((tmp_path / "absent.csv").as_uri())


def test_an_unknown_scheme_is_refused_without_its_password():
    with pytest.raises(ValueError, match="cannot open this nothing:// address") as caught:
        fr.read_ratings("nothing://me:secret@127.0.0.1/a.csv")
    assert "secret" not in str(caught.value)
