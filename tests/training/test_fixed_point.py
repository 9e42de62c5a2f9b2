"""Fixed point must give what floats give, or leave the run to them."""

import signal

import numpy as np
import pytest
from support import bits, rmse

import funkrec as fr
from funkrec.storage.archive import read_archive
from funkrec.synthetic import generate
from funkrec.training import epochs, fixed_point
from funkrec.training.runner import Exposure, Shard

pytestmark = pytest.mark.skipif(
    not fixed_point.fixed_width(64, fr.kernels.INSTRUCTION_SET), reason="this build keeps to floats"
)


@pytest.fixture(scope="module")
def split():
    return fr.Ratings(*generate(1500, 500, 60_000)).split()


def in_floats(model, *data, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixed_point, "suits", lambda *_: False)
        return type(model)(**model.get_params()).fit(*data, **options)


def is_on_the_grid(model):
    unit = model._objective.unit
    steps = model.item_factors / unit**0.5 / fr.kernels.factors.FIXED_POINT_UNIT
    return np.abs(steps - np.rint(steps)).max() < 0.01


@pytest.mark.parametrize("rank", [17, 33, 64, 70, 200])
def test_rows_go_there_and_back_in_their_own_memory(rank, random):
    shard = Shard.zeros(rank, Exposure(np.ones(50), np.zeros(50, int)), np.array([0, 50]))
    shard.factors[:, :rank] = random.uniform(-3, 3, (50, rank))
    given, memory = shard.factors.copy(), shard.factors
    shard.to_fixed_point(fixed_point.fixed_width(rank, fr.kernels.INSTRUCTION_SET))
    assert np.shares_memory(shard.factors, memory)
    assert not shard.factors[:, rank:].any()
    shard.to_floats()
    np.testing.assert_allclose(shard.factors, given.clip(-2, 2 - 2**-14), atol=2**-14)


@pytest.mark.parametrize(
    ("model", "is_fixed"),
    [
        (fr.FunkSVD(), True),
        (fr.FunkSVD(epochs=3), True),
        (fr.FunkSVD(epochs=50), True),
        (fr.FunkSVD(rank=200), True),
        (fr.FunkSVD(biases=False), True),
        (fr.FunkSVD(epochs=300, learning_rate=0.03), True),
        (fr.FeatureSVD(), True),
        (fr.FunkSVD(epochs=300), False),
        (fr.FunkSVD(learning_rate=1e-4), False),
        (fr.FunkSVD(regularization=0, prior_strength=0.01), False),
        (fr.FunkSVD(nonnegative=True), False),
        (fr.FunkSVD.textbook(), False),
    ],
    ids=repr,
)
def test_the_error_is_that_of_floats(split, model, is_fixed):
    train, test = split
    assert is_on_the_grid(model.fit(train)) == is_fixed
    assert model.item_factors.dtype == np.float32
    assert rmse(model, test) == pytest.approx(rmse(in_floats(model, train), test), rel=0.002)


def test_recommendations_are_as_good(split):
    model = fr.FunkSVD(objective="ranking").fit(split[0])
    assert is_on_the_grid(model)
    fixed, floats = (
        fr.evaluate(one, split[1], ["ndcg@10"])["ndcg@10"]
        for one in (model, in_floats(model, split[0]))
    )
    assert fixed == pytest.approx(floats, rel=0.02)


def with_a_strong_taste():
    """Every target suits fixed point, but one pair needs factors of about 3."""
    users, items, values = generate(300, 100, 6000)
    return fr.Ratings(np.r_[users, -1], np.r_[items, -1], np.r_[values, 9.5])


STRONG = fr.FunkSVD(
    rank=17, biases=False, standardize=False, learning_rate=0.02, epochs=100, prior_strength=0
)


def along_one_axis(ratings, size):
    return [np.eye(17)[[0] * height] * size for height in ratings.matrix.shape]


def test_a_run_that_saturates_starts_again_in_floats(tmp_path):
    ratings = with_a_strong_taste()
    start = along_one_axis(ratings, 1.5)
    expected = in_floats(STRONG, ratings, init=start)
    assert np.abs(expected.item_factors).max() > 2
    assert bits(STRONG.fit(ratings, init=start)) == bits(expected)
    for _ in ("at first", "from the checkpoint"):
        assert bits(STRONG.fit(ratings, init=start, checkpoint=tmp_path)) == bits(expected)


@pytest.mark.parametrize("rank", [64, 200])
def test_data_with_little_noise_is_learnt_in_floats(rank, random):
    matrix = random.normal(size=(600, 4)) @ random.normal(size=(4, 200))
    ratings, model = (
        fr.Ratings.from_matrix(matrix + random.normal(0, 0.05, matrix.shape)),
        fr.FunkSVD(rank=rank),
    )
    assert bits(model.fit(ratings)) == bits(in_floats(model, ratings))


def test_a_start_beyond_the_range_is_not_cut_off(small):
    model, start = fr.FunkSVD(rank=17), along_one_axis(small, 0.1)
    start[1][0, 0] = 3
    assert bits(model.fit(small, init=start)) == bits(in_floats(model, small, init=start))


def test_an_outlier_is_learnt_in_floats():
    users, items, values = generate(300, 100, 6000)
    ratings = fr.Ratings(users, items, np.r_[values[:-1], 25])
    assert bits(fr.FunkSVD().fit(ratings)) == bits(in_floats(fr.FunkSVD(), ratings))


def test_saturation_does_not_hide_a_divergence(small):
    model = fr.FunkSVD(learning_rate=0.25, biases=False, standardize=False, decay=False)
    with pytest.raises(fr.DivergenceError):
        model.fit(fr.Ratings(small.users, small.items, 2 * small.values))


def test_a_warm_start_keeps_its_quality(split):
    train, test = split
    earlier, model = fr.FunkSVD().fit(train), fr.FunkSVD(epochs=3)
    assert is_on_the_grid(model.fit(train, init=earlier))
    assert rmse(model, test) < 1.005 * rmse(earlier, test)


@pytest.mark.parametrize("began_in", [np.int16, np.float32])
def test_a_checkpoint_resumes_in_the_type_that_it_began_in(small, tmp_path, began_in):
    """Those of releases without fixed point are in floats."""
    model, run_epochs = fr.FunkSVD(), epochs._run_epochs

    def interrupting(plan, runner, history, most):
        if len(history) == 4:
            signal.raise_signal(signal.SIGINT)
        run_epochs(plan, runner, history, most)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixed_point, "suits", lambda *_: began_in == np.int16)
        expected = bits(model.fit(small))
        patch.setattr(epochs, "_run_epochs", interrupting)
        with pytest.raises(KeyboardInterrupt):
            model.fit(small, checkpoint=tmp_path)
    saved = read_archive(tmp_path / "checkpoint.safetensors", "checkpoint")
    assert (saved["spans"][0]["factors"].dtype, len(saved["history"])) == (began_in, 5)
    assert bits(model.fit(small, checkpoint=tmp_path)) == expected
