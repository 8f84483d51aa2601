"""Timing of facelab and its peers on one task, each in a new process."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

from joblib.externals.loky import get_reusable_executor

type Implementation = Callable[[], tuple[float, Any]]  # returns seconds, and a result to compare

_KILOBYTES_PER_GIGABYTE = 2**20


class Row(NamedTuple):
    """One benchmark. `compare_results` returns whether facelab's and a peer's agree, and a description."""

    facelab: Implementation
    peers: dict[str, Implementation]
    compare_results: Callable[[Any, Any], tuple[bool, str]]


def measure_time(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the minimum seconds of `repeats` calls, which excludes warm-up, and the last result."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def run_benchmark(name: str, row: Row) -> bool:
    """Run a benchmark, print a line for each peer, and return whether all results agree."""
    seconds, result, memory = run_in_new_process(row.facelab)
    agreements = []
    for peer, implementation in row.peers.items():
        peer_seconds, peer_result, peer_memory = run_in_new_process(implementation)
        agrees, description = row.compare_results(result, peer_result)
        agreements.append(agrees)
        print(
            f"{name}: {peer_seconds / seconds:.1f}× {peer} ({seconds:.3g} s, {memory:.2f} GB against "
            f"{peer_seconds:.3g} s, {peer_memory:.2f} GB); "
            f"{'agrees' if agrees else 'DISAGREES'}: {description}",
            flush=True,
        )
    return all(agreements)


def run_in_new_process(implementation: Implementation) -> tuple[float, Any, float]:
    """Run `implementation` in a new process. Return its seconds, its result and its peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_memory, implementation).result()


def _measure_memory(implementation: Implementation) -> tuple[float, Any, float]:
    """Run `implementation`, and append the peak resident memory of the largest process to its result."""
    seconds, result = implementation()
    get_reusable_executor().shutdown()
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return seconds, result, max(usage.ru_maxrss for usage in usages) / _KILOBYTES_PER_GIGABYTE
