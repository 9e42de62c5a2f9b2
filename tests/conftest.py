import signal

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from support import shared_file, shop_catalog, shop_rows

import funkrec as fr
from funkrec.synthetic import generate

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def small():
    return fr.Ratings(*generate(120, 90, 2500))


@pytest.fixture(scope="session")
def triplets():
    """Enough ratings for a grid of 10 x 10 blocks."""
    return generate(9000, 2500, 600_000)


@pytest.fixture(scope="session")
def medium(triplets):
    return fr.Ratings(*triplets)


@pytest.fixture(scope="session")
def movielens():
    return fr.read_ratings(shared_file("ml-latest-small/ratings.csv"))


@pytest.fixture(
    scope="session", params=["ml-latest-small/ratings.csv", "movietweetings-100k/ratings.dat"]
)
def real_split(request):
    return fr.read_ratings(shared_file(request.param)).split(0.2, seed=7)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="ratings.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def parts(triplets, tmp_path_factory):
    """The medium ratings as one CSV and one Parquet file."""
    folder = tmp_path_factory.mktemp("parts")
    frame = pd.DataFrame(dict(zip(["user", "item", "rating"], triplets, strict=True)))
    frame[:300_000].to_csv(folder / "a.csv", index=False)
    frame[300_000:].to_parquet(folder / "b.parquet")
    return sorted(folder.iterdir())


@pytest.fixture(scope="session")
def store(parts, tmp_path_factory):
    return fr.prepare(parts, tmp_path_factory.mktemp("stores") / "medium", memory_limit="128MiB")


@pytest.fixture(scope="session")
def purchases():
    return shop_rows()


@pytest.fixture(scope="session")
def shop(purchases):
    """Its fitted state never changes, so a test that updates it takes a `copy.copy`."""
    return fr.Hybrid(shop_catalog()).fit(fr.Ratings.from_frame(purchases))
