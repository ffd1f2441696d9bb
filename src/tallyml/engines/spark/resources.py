"""How many tasks a cluster runs at once, and how much memory each may use."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from pyspark.errors import PySparkException

from tallyml.engines.local import SHARE
from tallyml.engines.resources import default_memory, thread_count
from tallyml.engines.spark.cells import SCHEMA, to_cells
from tallyml.engines.spark.tasks import collected, mapped

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Settings = Callable[[str], str | None]

MB = 2**20
LEAST_OVERHEAD = 384 * MB
"""What Spark gives an executor beside its heap, at the least."""
LEAST_TASK_MEMORY = 64 * MB
SERVERLESS_MEMORY = 1024 * MB
"""Where the settings are hidden, as on Databricks serverless: that service's limit for a task."""


class Probe(NamedTuple):
    """What one task found out."""

    workers: int
    cores: int
    free_memory: int


def probe(spark: SparkSession) -> Probe:
    def look(batches: Iterator[Any]) -> Iterator[Any]:
        [workers] = [count for batch in batches for count in batch["workers"].to_pylist()]
        return to_cells([(0, Probe(workers, thread_count(None), default_memory()))])

    # Connect has no `defaultParallelism` to ask, but a range gets that many partitions.
    partitions = spark.range(2**16).selectExpr("spark_partition_id() AS p").selectExpr("max(p) + 1 AS workers")
    found: Probe = next(collected(mapped(partitions, look, SCHEMA)))[1]
    return found


def setting(spark: SparkSession, name: str) -> str | None:
    try:
        return spark.conf.get(name, None)
    except PySparkException:
        return None


def _on_one_machine(get: Settings) -> bool:
    return re.fullmatch(r"local(\[.*\])?", get("spark.master") or "") is not None


def _task_cores(get: Settings) -> float:
    return float(get("spark.task.cpus") or 1)


def lone_threads(get: Settings, found: Probe) -> int:
    """A local master's cores are all this session's. On a cluster, a task keeps to those that it was given."""
    return min(found.workers, found.cores) if _on_one_machine(get) else max(1, int(_task_cores(get)))


def task_memory(get: Settings, found: Probe) -> int:
    """Python runs outside the JVM's heap, so a task gets a part of what the executor has beside that."""
    master = get("spark.master")
    if master is None:
        return SERVERLESS_MEMORY // 2
    if _on_one_machine(get):
        return max(LEAST_TASK_MEMORY, int(SHARE * found.free_memory / found.workers))
    factor = float(get("spark.executor.memoryOverheadFactor") or get("spark.kubernetes.memoryOverheadFactor") or 0.1)
    beside_heap = (
        _size(get("spark.executor.pyspark.memory"))
        or _size(get("spark.executor.memoryOverhead"))
        or max(LEAST_OVERHEAD, factor * _size(get("spark.executor.memory") or "1g"))
    )
    cores = int(get("spark.executor.cores") or (1 if master.startswith(("yarn", "k8s")) else found.cores))
    tasks = max(1, cores // _task_cores(get))
    # The other half is for the interpreter and its libraries.
    return max(LEAST_TASK_MEMORY, int(beside_heap / tasks / 2))


def _size(text: str | None) -> int:
    """Bytes from one of Spark's memory settings, where a bare number counts megabytes."""
    found = re.fullmatch(r"(\d+)([bkmgtp])?b?", (text or "").strip().lower())
    return int(found[1]) << 10 * "bkmgtp".index(found[2] or "m") if found else 0
