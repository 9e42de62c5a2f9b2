import pandas as pd
import pytest

import funkrec as fr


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
