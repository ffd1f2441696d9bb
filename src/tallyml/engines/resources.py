"""How many threads and how much memory a job gets."""

import os
import re
import time
from functools import lru_cache
from numbers import Integral
from pathlib import Path

from tallyml.base.errors import TallyError

SMALLEST_MEMORY = 2**20
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def thread_count(asked: int | None) -> int:
    """As scikit-learn's `n_jobs` (-1 is all cores, -2 all but one), except that None is all cores."""
    if asked is not None and (not isinstance(asked, Integral) or asked == 0):
        raise TallyError(f"The number of threads (n_jobs) must be a whole number other than 0, not {asked!r}.")
    if asked is not None and asked > 0:
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores + 1 + int(asked or -1))


def parse_memory(size: str | int | None) -> int | None:
    """Bytes from a size such as "512MB" or "1.5 GiB". All units are powers of 1024."""
    if size is None:
        return None
    found = re.fullmatch(r"(\d+\.?\d*) *(?:([KMGT])I?)?B?", str(size).strip().upper())
    count = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if count < SMALLEST_MEMORY:
        raise TallyError(f"The memory limit must be a size of 1MB or more, such as '2GB', not {size!r}.")
    return count


def default_memory() -> int:
    """Most of what is free now, within a container's limit."""
    return _default_memory(int(time.monotonic()))


@lru_cache(1)
def _default_memory(second: int) -> int:
    """Looked up once a second: that takes as long as predicting a few rows."""
    import psutil

    limits = [path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if path.exists()]
    free = min([psutil.virtual_memory().available, *(int(text) for text in limits if text.isdigit())])
    return max(int(0.75 * free), 64 * SMALLEST_MEMORY)
