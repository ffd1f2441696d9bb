"""Compiled kernels check no index, so some of the oracle tests also run as plain Python, where NumPy does."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CASES = {
    "trees/test_mrid4_oracle.py::test_tree_and_predictions_equal_the_naive_ones": [1, 2, 3],
    "trees/test_mrid4_oracle.py::test_sparse_input_gives_the_naive_tree": [4],
    "trees/test_c45_oracle.py::test_tree_and_predictions_equal_the_naive_ones": ["coarse_table-1"],
    "trees/test_default_tree.py::test_the_tree_is_the_shortest_pruning_of_the_naive_full_tree": [2, 5],
}


def test_kernels_stay_within_their_arrays():
    tests = [f"tests/{name}[{case}]" for name, cases in CASES.items() for case in cases]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert f"{len(tests)} passed" in done.stdout, done.stdout
