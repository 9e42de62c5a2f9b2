"""On a real scheduler and worker processes, on loopback."""

import logging
import os
import threading

import pytest
from distributed import Client, LocalCluster
from support import bits, catalog_for

import funkrec as fr
from funkrec.training.cluster import ClusterRunner


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": logging.CRITICAL,
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_the_same_bits_as_in_memory(client, store, medium, small, tmp_path, objective):
    model = fr.FunkSVD(rank=8, epochs=3, objective=objective)
    assert bits(model.fit(store, client=client)) == bits(model.fit(medium))
    assert bits(model.fit(store, small, client=client, checkpoint=tmp_path)) == bits(
        model.fit(medium, small)
    )


def test_hybrid_with_a_catalogue(client, small, tmp_path):
    small.to_frame().to_csv(tmp_path / "ratings.csv", index=False)
    store = fr.prepare(tmp_path / "ratings.csv", tmp_path / "store")
    model = fr.Hybrid(catalog_for(range(200)), rank=4, epochs=2)
    assert list(model.fit(store, client=client).recommend()) == list(model.fit(store).recommend())


def test_ratings_in_memory_are_refused(client, small):
    with pytest.raises(TypeError, match="from a store"):
        fr.FunkSVD().fit(small, client=client)


@pytest.mark.parametrize("delay", [0, 0.015])
def test_a_worker_killed_mid_epoch(client, store, monkeypatch, delay):
    model = fr.FunkSVD(rank=256, epochs=8)
    expected = bits(model.fit(store))
    client.wait_for_workers(2, timeout=60)
    victim = min(client.run(os.getpid).values())
    submit, submitted = ClusterRunner._submit, []

    def submit_then_kill(runner, *epoch):
        submitted.append(futures := submit(runner, *epoch))
        if len(submitted) == 3:
            threading.Timer(delay, os.kill, [victim, 9]).start()
        return futures

    monkeypatch.setattr(ClusterRunner, "_submit", submit_then_kill)
    assert bits(model.fit(store, client=client)) == expected
    assert len(submitted) > 8


def test_a_connection_that_times_out_is_tried_again(client, store, monkeypatch):
    scatter, calls = client.scatter, []

    def timing_out_once(*arguments, **options):
        calls.append(options)
        if len(calls) == 1:
            raise OSError("Timed out trying to connect to a worker after 30 s")
        return scatter(*arguments, **options)

    monkeypatch.setattr(client, "scatter", timing_out_once)
    model = fr.FunkSVD(rank=8, epochs=1)
    assert bits(model.fit(store, client=client)) == bits(model.fit(store))
    assert not any(
        options.get("direct") for options in calls
    )  # the scheduler may be all it reaches


def test_three_workers(client, store):
    client.cluster.scale(3)
    client.wait_for_workers(3, timeout=60)
    model = fr.FunkSVD(rank=8, epochs=2)
    assert bits(model.fit(store, client=client)) == bits(model.fit(store))
