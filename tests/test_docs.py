"""The examples in the README and the manual run as they are written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import tallyml as tm
from examples.students import students
from tallyml.cli.main import run
from tallyml.models.registry import LEARNERS

ROOT = Path(__file__).parents[1]
RUNNABLE = [
    "tutorial",
    "python",
    "trees",
    "bayes",
    "knn",
    "multilabel",
    "memory",
    "evaluate",
    "report",
    "explain",
    "export",
]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in RUNNABLE)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, ROOT / "examples/students.py", "students.csv"], check=True)
    text = (ROOT / page).read_text()
    commands, programs = (
        re.findall(r"(?m)^tallyml ([a-z]+ +students\..*)", text),
        re.findall(r"(?s)```python\n(.*?)```", text),
    )
    assert commands or programs
    for command in commands:
        assert run(shlex.split(command, comments=True)) == 0
    for program in programs:
        exec(program, {})


def test_the_reference_has_every_public_name_and_default():
    text = (ROOT / "docs/reference.md").read_text()
    names = set(tm.__all__)
    for learner in LEARNERS.values():
        own = ", ".join(f"`{name}={value!r}`" for name, value in vars(learner.params()).items())
        assert f"| `{learner.name}` | {own} |" in text
        names |= set(dir(getattr(tm, learner.class_name))) - set(dir(BaseEstimator))
    assert not [name for name in names if not name.startswith(("_", "set_")) and not re.search(rf"`{name}\b", text)]


def test_links_lead_to_pages():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)


def test_the_demo_has_the_shape_of_the_thesis_table():
    table = students()
    assert (len(table["quit"]), (table["quit"] == "yes").sum()) == (1181, 486)
    assert ((table["Databases grade"] == "NI") == (table["Databases enrolments"] == 0)).all()
