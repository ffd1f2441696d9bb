"""Write a synthetic table of students: python examples/students.py OUT.csv

No real student is in it. It has the shape of the table in chapter VII of the MRID4 thesis: for each
subject a grade (10 to 20, "RE" for a fail, or "NI" for never enrolled) and the number of enrolments,
and whether the student quit.
"""

import csv
import sys
from pathlib import Path

import numpy as np

STUDENTS, QUITTERS = 1181, 486
YEARS = [
    ["Programming", "Algebra", "Calculus I", "Discrete Maths", "Digital Systems", "Logic"],
    ["Algorithms", "Calculus II", "Operating Systems", "Object Programming", "Statistics", "Mechanics"],
    ["Databases", "Networks", "Compilers", "Software Engineering", "Graphics", "Distributed Systems"],
]


def students(seed=0):
    """The table, as a dict of columns."""
    random = np.random.default_rng(seed)
    ability = random.standard_normal(STUDENTS)
    quits = np.argsort(np.argsort(ability + 0.5 * random.standard_normal(STUDENTS))) < QUITTERS
    # Those who stay may simply not have reached the later years yet.
    years = np.where(
        quits,
        random.choice([1, 2, 3], STUDENTS, p=[0.7, 0.25, 0.05]),
        random.choice([1, 2, 3], STUDENTS, p=[0.05, 0.2, 0.75]),
    )
    table = {}
    for year, subjects in enumerate(YEARS):
        for subject in subjects:
            mark = 12 + random.normal() + 2.5 * ability + 1.5 * random.standard_normal(STUDENTS)
            enrolled = (years > year) & (random.random(STUDENTS) < 0.97)
            grades = np.where(mark < 9.5, "RE", np.minimum(np.rint(mark), 20).astype(int).astype(str))
            retakes = np.minimum(random.poisson(np.clip((13 - mark) / 4, 0.02, 2)), years - year)
            table[f"{subject} grade"] = np.where(enrolled, grades, "NI")
            table[f"{subject} enrolments"] = enrolled * (1 + retakes)
    return table | {"quit": np.where(quits, "yes", "no")}


if __name__ == "__main__":
    path, table = Path(sys.argv[1]), students()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([table, *zip(*table.values(), strict=True)])
    print(f"Wrote {STUDENTS:,} synthetic students to {path}. None of them is a real person.")
