"""What shows only in a process of its own."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support import SAMPLES

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs fork, signals or a terminal")
SET_UP = """
import funkrec as fr
from funkrec.synthetic import generate
ratings = fr.Ratings(*generate(3000, 2000, 200_000))
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def test_importing_loads_nothing_heavy():
    loaded = python("import sys, funkrec; funkrec.FunkSVD; print(*sys.modules)").stdout.split()
    assert "funkrec.models.funksvd" in loaded
    assert not {"scipy", "pyarrow", "pandas", "rich", "typer", "matplotlib"} & set(loaded)


def test_the_instruction_set_can_be_named():
    code = "import funkrec; print(funkrec.kernels.sgd.__name__)"
    assert "baseline" in python(code, FUNKREC_ISA="baseline").stdout
    assert "cannot run the instruction set 'mmx'" in python(code, FUNKREC_ISA="mmx").stderr


def test_a_missing_extra_is_named():
    code = SET_UP + "import sys; sys.modules['optuna'] = None; fr.tune(fr.Baseline(), ratings)"
    assert "[tune]" in python(code).stderr


@posix_only
def test_work_goes_on_after_a_fork():
    code = f"""{SET_UP}
import os
def work():
    fr.read_ratings({str(SAMPLES / "clean.csv")!r})
    return fr.FunkSVD(epochs=2, threads=2).fit(ratings).recommend().items.tolist()
expected = work()
if os.fork() == 0:
    os._exit(work() != expected)
print(os.wait()[1])
"""
    assert python(code).stdout == "0\n"


@posix_only
def test_a_long_fit_shows_progress_in_a_terminal_and_stops_on_ctrl_c():
    reader, terminal = os.openpty()
    code = SET_UP + "fr.FunkSVD(epochs=10**7).fit(ratings)"
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 60
        while b"RMSE" not in shown and time.monotonic() < deadline:
            shown += os.read(reader, 999)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()
            os.close(reader)
    assert b"Training" in shown
