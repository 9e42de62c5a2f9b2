"""What the processor can run."""

from funkrec.kernels.common cimport has_avx2, has_avx512


def supported():
    """The instruction sets that run here, slowest first."""
    return ["baseline"] + ["avx2"] * (has_avx2() != 0) + ["avx512"] * (has_avx512() != 0)
