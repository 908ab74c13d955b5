"""What models.py and decode.py share."""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path


def prepare_inductor() -> None:
    """In conda builds torch.compile does not link Sleef, and then emits scalar code."""
    os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
    ctypes.CDLL(str(Path(sys.prefix, "lib", "libsleef.so.3")), ctypes.RTLD_GLOBAL)


def median_seconds(call: Callable[[], object], duration: float) -> float:
    """The median of at least three calls, after two to warm up."""
    call()
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < duration:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
