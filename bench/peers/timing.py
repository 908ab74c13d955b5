"""Timing of calls that take a millisecond or more."""

import statistics
import time
from collections.abc import Callable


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
