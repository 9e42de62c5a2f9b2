import pytest
import results


class Race:
    """Times funkrec through pytest-benchmark, and files results under the module's title."""

    def __init__(self, benchmark, section):
        self._benchmark, self._section = benchmark, section

    def time(self, function, rounds=3):
        """The best time of some rounds, as `measuring.best_time` gives a peer's, and the result."""
        result = self._benchmark.pedantic(function, rounds=rounds)
        return self._benchmark.stats["min"], result

    def report(self, case, ours, peer="", result="", target="", met=None):
        verdict = {None: "", True: "met", False: "**missed**"}[None if met is None else bool(met)]
        row = [case, ours, peer, result, f"{target}: {verdict}" if target else ""]
        self._benchmark.extra_info[case] = row[1:]
        results.record(self._section, row)
        print("\n", " | ".join(row))

    def speed_up(self, case, ours, peer_name, peer, target=2):
        times = results.seconds(ours), f"{peer_name}: {results.seconds(peer)}"
        self.report(case, *times, f"{peer / ours:.1f}x", f"{target:g}x", peer / ours >= target)


@pytest.fixture
def race(benchmark, request):
    return Race(benchmark, request.module.__doc__.splitlines()[0].rstrip("."))


def pytest_sessionfinish():
    results.write()
