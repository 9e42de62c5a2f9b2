import os
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CLEAN, SAMPLES, bits, rows

import funkrec as fr
from funkrec.training import threads


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_a_store_trains_to_the_same_bits(store, medium, objective, monkeypatch):
    model = fr.FunkSVD(rank=8, epochs=2, objective=objective)
    expected = bits(model.fit(medium))
    monkeypatch.setattr(threads, "WORK_PER_CALL", 1 << 20)  # so that it reads ahead
    assert bits(model.fit(store)) == expected
    assert store.fingerprint() == medium.fingerprint()


def test_the_held_out_part_is_that_of_a_split(parts, medium, tmp_path):
    store = fr.prepare(parts, tmp_path / "store", test_size=0.1, seed=3)
    train, test = medium.split(0.1, seed=3)
    assert (store.fingerprint(), store.test.fingerprint()) == (
        train.fingerprint(),
        test.fingerprint(),
    )
    model = fr.Baseline().fit(store)
    assert fr.evaluate(model, store.test) == fr.evaluate(model, test)


def test_repeats_and_id_types_follow_the_rules_in_memory(parts, write, tmp_path):
    paths = [*parts, write("user,item,rating\n007,1,2\n007,1,3\n")]
    with pytest.warns(fr.DataWarning, match="dropped 1"):
        store, ratings = (
            fr.prepare(paths, tmp_path / "a", memory_limit="128MiB"),
            fr.read_ratings(paths),
        )
        assert rows(fr.prepare(SAMPLES / "repeated.csv", tmp_path / "b")) == CLEAN
    assert store.user_ids[1] == "007"
    np.testing.assert_array_equal(store.user_ids, ratings.user_ids)
    np.testing.assert_array_equal(store.values, ratings.values)


def test_a_failed_prepare_leaves_nothing_and_replaces_nothing(tmp_path):
    target = tmp_path / "store"
    with pytest.raises(ValueError, match="line 3"):
        fr.prepare(SAMPLES / "bad-rating.csv", target)
    assert not list(tmp_path.iterdir())
    fr.prepare(SAMPLES / "clean.csv", target)
    with pytest.raises(FileExistsError, match="overwrite"):
        fr.prepare(SAMPLES / "clean.csv", target)
    with pytest.raises(ValueError, match="line 3"):
        fr.prepare(SAMPLES / "bad-rating.csv", target, overwrite=True)
    with pytest.raises(FileExistsError, match="other than a store"):
        fr.prepare(SAMPLES / "clean.csv", tmp_path, overwrite=True)
    assert rows(fr.prepare(SAMPLES / "tabs.data", target, overwrite=True)) == CLEAN


@given(
    st.sampled_from(["index.safetensors", "items.bin", "values.bin", "blocks.bin"]),
    st.floats(0, 0.999),
    st.sampled_from(["flip", "cut", "remove"]),
)
def test_a_damaged_store_is_refused(tmp_path, name, where, harm):
    shutil.rmtree(tmp_path / "store", ignore_errors=True)
    path = fr.prepare(SAMPLES / "clean.csv", tmp_path / "store").path / name
    content = bytearray(path.read_bytes())
    place = int(where * len(content))
    content[place] ^= 0x80
    path.unlink()
    if harm != "remove":
        path.write_bytes(content[:place] if harm == "cut" else content)
    with pytest.raises(ValueError, match=r"damaged|not a whole"):
        fr.FunkSVD(rank=2).fit(fr.open_store(path.parent))


@pytest.mark.filterwarnings("ignore:dropped")
@pytest.mark.parametrize("name", ["rating", "plays"])
def test_a_store_keeps_events_times_and_weights(small, random, tmp_path, name):
    picks = random.integers(len(small), size=4000)
    columns = {"user": small.users[picks], "item": small.items[picks]}
    columns |= {name: random.integers(1, 6, 4000), "time": random.integers(50, size=4000)}
    pd.DataFrame(columns).to_csv(path := tmp_path / "log.csv", index=False)
    store = fr.prepare(path, tmp_path / "store", test_size=0.2)
    for stored, expected in zip((store, store.test), fr.read_ratings(path).split(0.2), strict=True):
        assert list(stored.events) == list(expected.events)
        assert stored.to_frame().equals(expected.to_frame())
        assert bits(fr.FunkSVD(rank=3).fit(stored)) == bits(fr.FunkSVD(rank=3).fit(expected))
    assert rows(store.split(by="time")[1]) == rows(
        fr.read_ratings(path).split(0.2)[0].split(by="time")[1]
    )


@pytest.mark.skipif(os.name == "nt", reason="Windows does not replace a store that is open")
def test_an_open_store_outlives_the_next_prepare(small, tmp_path):
    small.to_frame().to_csv(path := tmp_path / "log.csv", index=False)
    store = fr.prepare(path, tmp_path / "store", test_size=0.2, seed=1)
    pickled = pickle.dumps(store)
    fr.prepare(path, tmp_path / "store", test_size=0.2, seed=2, overwrite=True)
    assert [rows(store), rows(store.test)] == list(map(rows, small.split(0.2, seed=1)))
    with pytest.raises(ValueError, match="now holds other data"):
        pickle.loads(pickled)


def test_a_second_prepare_is_refused_and_the_first_goes_on(tmp_path):
    def paths():
        with pytest.raises(OSError, match="another run is writing there"):
            fr.prepare(SAMPLES / "tabs.data", tmp_path / "store")
        yield SAMPLES / "clean.csv"

    assert rows(fr.prepare(paths(), tmp_path / "store")) == CLEAN
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
