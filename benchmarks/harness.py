"""Timing side by side, and printing ratios against their targets."""

import argparse
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

THREADS = 2
CASES: dict[str, Callable] = {}


def case(function):
    """Register a benchmark. It takes a `Run`."""
    CASES[function.__name__] = function
    return function


@dataclass
class Run:
    data: Path | None
    repeats: int
    smoke: bool

    def size(self, full: int) -> int:
        return max(full // 200, 2) if self.smoke else full

    def time(self, work, warm=False, seconds=30):
        """The median time, and the last result. With `warm`, a first run loads compiled code and is not counted."""
        if warm:
            work()
        times = []
        while len(times) < self.repeats and (len(times) < 1 or sum(times) < seconds):
            result = None
            started = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - started)
        return statistics.median(times), result

    def report(self, work: str, ours: float, peers: dict[str, float], target: float | None) -> None:
        """One row, against the fastest of the peers."""
        ratio = min(peers.values()) / ours
        theirs = ", ".join(f"{name} {seconds:.3g}" for name, seconds in peers.items())
        verdict = "" if self.smoke or target is None else "met" if ratio >= target else "SHORT"
        aim = "none" if target is None else f"{target:.3g}x"
        print(f"| {work} | {ours:.3g} | {theirs} | {ratio:.2f}x | {aim} | {verdict} |", flush=True)


def command(*arguments, **environment):
    """Run Python on two threads, and return what it printed."""
    environment = os.environ | {"POLARS_MAX_THREADS": str(THREADS)} | environment
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def parser_for(description: str, cases) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; default: all")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each side; a slow one stops sooner")
    parser.add_argument("--smoke", action="store_true", help="tiny inputs, only to see that it runs")
    return parser


def run_of(arguments: argparse.Namespace, data: Path | None = None) -> Run:
    warnings.simplefilter("ignore")
    return Run(data, 1 if arguments.smoke else arguments.repeats, arguments.smoke)


def main(description: str) -> None:
    parser = parser_for(description, CASES)
    parser.add_argument("--data", type=Path, help="the folder of public data sets; without it, those cases are skipped")
    arguments = parser.parse_args()
    run = run_of(arguments, arguments.data)
    print("| work | tallyml, s | peers, s | ratio | target | |\n|---|---|---|---|---|---|")
    for name in arguments.cases or list(CASES):  # A case may import another benchmark.
        CASES[name](run)
