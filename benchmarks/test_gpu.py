"""A GPU against all the cores of its machine."""

from functools import partial

import numpy as np
import pytest
from measuring import REAL, SPARSE, generated, ndcg, real_split, rmse
from results import GPU_RESULTS, Table, ratio, seconds

import funkrec as fr
from funkrec.core.gpu import require_cupy
from funkrec.synthetic import generate

SPEED = GPU_RESULTS.add(Table("Speed", "`FunkSVD` at rank 64"))
QUALITY = GPU_RESULTS.add(Table("Quality", "GPU / CPU, as the mean of three seeds"))
DEVICES = "cuda", "cpu"


@pytest.fixture(scope="module", autouse=True)
def _device():
    try:
        cupy = require_cupy()
    except (ImportError, ValueError) as error:
        pytest.skip(str(error))
    GPU_RESULTS.device = f"an {cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()} and "


@pytest.fixture(scope="module")
def large():
    return fr.Ratings(*generate(480_000, 18_000, 103_000_000)).split(0.01)


def record(row, gpu, cpu):
    SPEED.put(row, "GPU", seconds(np.median(gpu)))
    SPEED.put(row, "CPU", seconds(np.median(cpu)))
    SPEED.put(row, "Speed-up", ratio(cpu / gpu))


def fit(ratings, device, **options):
    return fr.FunkSVD(device=device, **options).fit(ratings)


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_training(race, large, objective):
    train, test = large
    run = partial(fit, train, objective=objective)
    run("cuda", epochs=1)  # which compiles the kernels
    gpu, cpu, *short = race(*(partial(run, one, epochs=n) for n in (30, 2) for one in DEVICES))
    size = f"{len(train) / 1e6:.0f} M ratings of 480 k x 18 k, {objective} objective"
    record(f"{size}: 30 epochs, with the copies", gpu.times, cpu.times)
    epochs = [(long.times - one.times) / 28 for long, one in zip((gpu, cpu), short, strict=True)]
    record(f"{size}: an epoch", *epochs)
    if objective == "rating":
        errors = (f"{rmse(timing.result, test):.4f}" for timing in (gpu, cpu))
        QUALITY.put(f"{len(train) / 1e6:.0f} M generated, one seed", "RMSE", " / ".join(errors))


@pytest.mark.parametrize("objective", ["rating", "ranking"])
def test_lists(race, objective, tmp_path):
    fit(generated(SPARSE), "cuda", objective=objective).save(tmp_path / "model")
    models = [fr.load(tmp_path / "model", device=one) for one in DEVICES]
    gpu, cpu = race(*(model.recommend for model in models))
    users, items = (len(ids) / 1000 for ids in (models[0].user_ids, models[0].item_ids))
    row = f"Top 10 for {users:.0f} k users of {items:.0f} k items, {objective} objective"
    record(row, gpu.times, cpu.times)


@pytest.mark.parametrize("name", REAL)
def test_quality(race, name):
    train, test = real_split(name)

    def figures(device):
        return [
            np.mean([judge(fit(train, device, objective=aim, seed=n), test) for n in range(3)])
            for aim, judge in [("rating", rmse), ("ranking", ndcg)]
        ]

    gpu, cpu = (one.result for one in race(*(partial(figures, one) for one in DEVICES), rounds=1))
    for column, pair in zip(("RMSE", "nDCG@10"), zip(gpu, cpu, strict=True), strict=True):
        QUALITY.put(name, column, "{:.4f} / {:.4f}".format(*pair))
