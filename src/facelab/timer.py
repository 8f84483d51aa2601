"""Wall-clock timing of a job's stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class StageTimer:
    """`with timer(stage):` adds the block's duration to `timer.seconds[stage]`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start_time
