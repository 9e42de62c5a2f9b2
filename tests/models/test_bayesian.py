import numpy as np
from support import bits, rmse

import funkrec as fr


def test_error_intervals_and_file_size_on_real_data(real_split, tmp_path):
    train, test = real_split
    model, plain = fr.BayesianMF().fit(train), fr.FunkSVD().fit(train)
    assert rmse(model, test) < rmse(plain, test)
    low, high = model.predict_interval(test.users, test.items)
    assert 0.87 <= np.mean((low <= test.values) & (test.values <= high)) <= 0.93
    model.save(tmp_path / "a")
    plain.save(tmp_path / "b")
    assert (tmp_path / "a").stat().st_size < 2 * (tmp_path / "b").stat().st_size


def test_the_seed_decides_the_bits(medium):
    def fit(**options):
        return bits(fr.BayesianMF(rank=4, sweeps=3, **options).fit(medium))

    assert fit(threads=1) == fit(threads=3) != fit(seed=1)


def test_intervals_widen_with_the_level_and_for_strangers(small):
    wide_scale = fr.Ratings(small.users, small.items, small.values, scale=(-20, 20))
    model = fr.BayesianMF(rank=4).fit(wide_scale)
    user, item = (
        model.user_ids[model.user_counts.argmax()],
        model.item_ids[model.item_counts.argmax()],
    )
    cases = [(user, item, 0.5), (user, item, 0.9), (-1, -1, 0.9)]
    widths = [np.ptp(model.predict_interval(*case)) for case in cases]
    assert widths == sorted(set(widths))
