import os

import pytest

from funkrec import kernels
from funkrec.core import machine


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/pods/pod/box",
            {"pods/cpu.max": "250000 100000", "pods/pod/box/cpu.max": "max 100000"}
            | {"pods/pod/memory.max": "5000", "pods/pod/box/memory.max": "9000"},
        ),
        ("0::/", {"cpu.max": "300000 100000", "memory.max": "5000"}),
        (
            "4:memory:/jobs/7\n2:cpu,cpuacct:/jobs/7",
            {"cpu/jobs/cpu.cfs_quota_us": "3000", "cpu/jobs/cpu.cfs_period_us": "1000"}
            | {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}
            | {"memory/jobs/7/memory.limit_in_bytes": "5000"},
        ),
    ],
)
def test_the_tightest_of_nested_control_groups_counts(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_limits", machine._limits.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (machine.cores(), machine.memory()) == (3, 5000)


def test_only_an_instruction_set_that_was_built_is_chosen(tmp_path, monkeypatch):
    (tmp_path / "baseline").mkdir()
    monkeypatch.setattr(kernels, "__path__", [str(tmp_path)])
    monkeypatch.setattr(kernels, "supported", lambda: ["baseline", "avx2"])
    assert kernels.instruction_sets.__wrapped__() == ["baseline"]
