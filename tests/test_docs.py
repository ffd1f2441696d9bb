"""The examples in the README and the manual run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from examples.students import students
from tallyml.cli.main import run

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("python", "trees", "memory", "evaluate", "explain"))]
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, ROOT / "examples/students.py", "students.csv"], check=True)
    text = (ROOT / page).read_text()
    commands, programs = (
        re.findall(r"(?m)^tallyml ([a-z]+ +\S+\.(?:csv|tally).*)", text),
        re.findall(r"(?s)```python\n(.*?)```", text),
    )
    assert commands or programs
    for command in commands:
        assert run(shlex.split(command, comments=True)) == 0
    for program in programs:
        exec(program, {})


def test_links_lead_to_pages():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)


def test_the_demo_has_the_shape_of_the_thesis_table():
    table = students()
    assert (len(table["quit"]), (table["quit"] == "yes").sum()) == (1181, 486)
    assert ((table["Databases grade"] == "NI") == (table["Databases enrolments"] == 0)).all()
