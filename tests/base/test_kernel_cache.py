"""The disk cache of kernels, tried on a copy of the package with one small kernel more."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tallyml

PROBE = """
from tallyml.base.jit import kernel
from tallyml.constant import SHIFT

@kernel
def shifted(x):
    return x + SHIFT
"""
SCRIPT = """
import pathlib, sys
import tallyml.constant
{meanwhile}
from tallyml.probe import shifted
print(*[shifted(x) for x in {inputs}], "compiled" if shifted.stats.cache_misses else "loaded")
"""


@pytest.fixture
def package(tmp_path):
    source, copy = Path(tallyml.__file__).parent, tmp_path / "tallyml"
    shutil.copytree(source / "base", copy / "base", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in {"__init__": "import tallyml.base", "probe": PROBE, "constant": "SHIFT = 1"}.items():
        (copy / f"{name}.py").write_text(text)
    return copy


def start(package, inputs=(1,), meanwhile=""):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    env |= {"PYTHONPATH": str(package.parent), "HOME": str(package.parent / "home")}
    command = [sys.executable, "-B", "-c", SCRIPT.format(inputs=inputs, meanwhile=meanwhile)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def run(package, inputs=(1,), meanwhile=""):
    return start(package, inputs, meanwhile).communicate()[0].strip()


def test_an_upgrade_never_runs_stale_code_even_if_it_lands_while_a_process_runs(package):
    assert run(package) == "2 compiled"
    (package / "unrelated.py").write_text("")
    assert run(package) == "2 loaded"
    assert run(package, meanwhile="pathlib.Path(tallyml.constant.__file__).write_text('SHIFT = 5')") == "2 compiled"
    assert run(package) == "6 compiled"
    assert len(list(package.rglob("*.kernel"))) == 1


def test_first_runs_at_once_share_a_cache_and_a_swapped_or_cut_file_is_not_run(package):
    runs = [start(package, [1]), start(package, [0.5])]
    assert [process.communicate()[0] for process in runs] == ["2 compiled\n", "1.5 compiled\n"]
    assert run(package, [1, 0.5]) == "2 1.5 loaded"
    first, second = package.rglob("*.kernel")
    first.write_bytes(content := second.read_bytes())
    second.write_bytes(content[:-100])
    assert run(package, [1, 0.5]) == "2 1.5 compiled"


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache is not found by HOME")
def test_without_a_cache_beside_the_package_the_users_serves_and_without_any_kernels_still_run(package):
    # A file in a folder's place stops root too, where permissions would not.
    for blocked in (package / "__pycache__", package.parent / "home"):
        blocked.touch()
    assert run(package) == "2 compiled"
    (package.parent / "home").unlink()
    assert [run(package), run(package)] == ["2 compiled", "2 loaded"]
