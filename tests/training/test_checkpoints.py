import contextlib
import errno
import os
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES, bits

import funkrec as fr
from funkrec.training import epochs

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and limits")
EPOCHS = 800  # enough that every kill comes before the end


def interrupt_after(monkeypatch, count):
    run_epoch = epochs._run_epochs
    started_at = []

    def interrupting(plan, runner, history, most):
        started_at.append(len(history))
        if len(history) + 1 == count:
            signal.raise_signal(signal.SIGINT)
        return run_epoch(plan, runner, history, most)

    monkeypatch.setattr(epochs, "_run_epochs", interrupting)
    return started_at


@pytest.mark.parametrize("validated", [False, True])
def test_ctrl_c_saves_the_epoch_and_resuming_gives_the_same_bits(
    small, tmp_path, monkeypatch, validated
):
    data = small.split()[: 1 + validated]
    model = fr.FunkSVD(rank=5, epochs=12, regularization=0, prior_strength=0)
    expected = bits(model.fit(*data))
    started_at = interrupt_after(monkeypatch, 5)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, checkpoint=tmp_path)
    assert bits(model.fit(*data, checkpoint=tmp_path)) == expected
    assert bits(model.fit(*data, checkpoint=tmp_path)) == expected
    assert started_at == list(range(len(model.history)))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_another_run_is_refused_by_name(small, tmp_path):
    fr.FunkSVD(rank=2).fit(small, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="rank was 2 and is now 3"):
        fr.FunkSVD(rank=3).fit(small, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="training data"):
        fr.FunkSVD(rank=2).fit(small.split()[0], checkpoint=tmp_path)


@given(st.floats(0, 0.999))
def test_a_damaged_checkpoint_is_refused(small, tmp_path, where):
    path = tmp_path / "checkpoint.safetensors"
    path.unlink(missing_ok=True)
    model = fr.FunkSVD(rank=2, epochs=1).fit(small, checkpoint=tmp_path)
    content = bytearray(path.read_bytes())
    content[int(where * len(content))] ^= 0x80
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        model.fit(small, checkpoint=tmp_path)


@contextlib.contextmanager
def little_room():
    """Writes past 200 bytes fail, as on a full disk."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert "partial" not in caught.value.filename


@posix_only
def test_a_full_disk_spoils_nothing(small, tmp_path, monkeypatch):
    model = fr.FunkSVD(rank=2, epochs=5).fit(small)
    model.save(tmp_path / "model")
    interrupt_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(small, checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with little_room():
        model.fit(small, checkpoint=tmp_path)
    with little_room():
        model.save(tmp_path / "model")
    with little_room():
        fr.prepare(SAMPLES / "clean.csv", tmp_path / "store")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@posix_only
def test_twenty_kills_end_in_the_same_bits(store, tmp_path, random):
    command = [
        sys.executable,
        "-m",
        "funkrec",
        "train",
        store.path,
        "-m",
        "funksvd",
        "--epochs",
        str(EPOCHS),
    ]
    command += ["--checkpoint", tmp_path / "run", "-o", tmp_path / "model"]
    expected = bits(fr.FunkSVD(epochs=EPOCHS).fit(store))
    for _ in range(20):
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            assert process.stderr.readline().startswith(b"Read")
            time.sleep(random.uniform(0, 0.15))
            process.send_signal(
                random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            )
            assert b"Traceback" not in process.stderr.read()
    subprocess.run(command, check=True)
    assert bits(fr.load(tmp_path / "model")) == expected
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["checkpoint.safetensors"]


@pytest.mark.parametrize("name", ["catalog", "people"])
def test_a_table_with_other_ids_is_another_run(small, tmp_path, name):
    def model(first):
        table = {"id": range(first, first + 40), "genres": ["a", "b"] * 20}
        read = fr.read_items if name == "catalog" else fr.read_people
        return fr.FeatureSVD(rank=2, epochs=2, **{name: read(table)})

    model(0).fit(small, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=f"another run: the fingerprint of {name}"):
        model(1).fit(small, checkpoint=tmp_path)


def test_a_killed_writers_bare_lock_is_removed(small, tmp_path):
    (lock := tmp_path / ".model.0123abcd.lock").touch()
    os.utime(lock, (0, 0))
    fr.Popular().fit(small).save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
