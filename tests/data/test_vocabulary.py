import numpy as np
import pyarrow as pa
import pytest

from funkrec.data.vocabulary import Vocabulary


@pytest.mark.parametrize("size", [1, 3, 5000])
@pytest.mark.parametrize(
    "spell", [lambda n: n * 10**12 - 2**62, lambda n: "é" * (n % 13) + str(n)], ids=["far", "text"]
)
def test_many_ids_are_found_as_by_a_dict(size, spell, random):
    kind = object if isinstance(spell(0), str) else np.int64
    vocabulary = Vocabulary.encode(np.array([spell(2 * n) for n in range(size)], kind), "user")[0]
    asked = np.array(list(map(spell, random.integers(2 * size + 9, size=40_000).tolist())), kind)
    places = {one: place for place, one in enumerate(vocabulary.ids.tolist())}
    expected = [places.get(one, -1) for one in asked.tolist()]
    assert vocabulary.find(asked).tolist() == expected
    if kind is object:
        in_parts = pa.chunked_array([asked[:999], asked[999:]])[7:]
        assert vocabulary.find(in_parts).tolist() == expected[7:]
