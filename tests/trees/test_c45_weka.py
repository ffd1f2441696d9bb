"""C4.5 against Weka's J48: its printed trees for public data, and the program itself on generated tables."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from tallyml import C45Classifier, read_table
from tests.trees import j48

SHARED = Path(__file__).parents[3] / "shared"
needs_data = pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
needs_weka = pytest.mark.skipif(not j48.JAR.exists(), reason="needs Weka")
SETS = sorted(SHARED.glob("data/arff/*.arff"))
FINE_GRAINED = ["glass", "segment"]
"""Sets with values at most 0.00001 apart, which J48 will not cut between."""
OPTIONS = {
    "": {},
    "-U": {"prune": False},
    "-S": {"subtree_raising": False},
    "-C 0.1 -M 5": {"confidence": 0.1, "min_samples_leaf": 5},
    "-C 0.4 -M 1": {"confidence": 0.4, "min_samples_leaf": 1},
    "-M 30": {"min_samples_leaf": 30},
}


@needs_data
@pytest.mark.parametrize("path", [path for path in SETS if path.stem not in FINE_GRAINED], ids=lambda path: path.stem)
def test_public_sets_give_j48s_tree_and_training_accuracy(path):
    printout = (SHARED / "reference/j48" / f"{path.stem}.txt").read_text()
    lines, percent = j48.parse(printout), float(re.search(r"training rows: \d+ \(([\d.]+) %", printout)[1])
    target = read_table(path).names[-1]
    model = C45Classifier(smoothing=0).fit(path, target)
    assert j48.lines_of(model, path) == lines
    assert model.get_n_leaves() == sum(line[4] is not None for line in lines)
    assert 100 * model.score(path, target) == pytest.approx(percent, abs=1e-4)


@needs_data
@needs_weka
@pytest.mark.parametrize("name", FINE_GRAINED)
def test_the_other_sets_give_j48s_tree_in_larger_units(name, tmp_path):
    source, path = SHARED / f"data/arff/{name}.arff", tmp_path / "t.arff"
    header, rows = re.split(r"(?im)^@data\s*$", source.read_text())
    rows = re.sub(r"[-\d.eE]+(?=,)", lambda number: str(Decimal(number[0]) * 10**5), re.sub(r"%.*", "", rows))
    path.write_text(f"{header}@data{rows}")
    model = C45Classifier(smoothing=0).fit(path, read_table(path).names[-1])
    assert j48.lines_of(model, path) == j48.run(path)
    assert model.get_n_leaves() == C45Classifier().fit(source, read_table(path).names[-1]).get_n_leaves()


@needs_data
def test_adult_has_j48s_size_and_test_accuracy():
    train, test = (read_table(SHARED / f"data/tables/adult/adult.{part}") for part in ("data", "test"))
    model = C45Classifier(smoothing=0).fit(train)
    assert model.get_n_leaves() == 564
    assert round(100 * model.score(test, test.target), 2) == 85.85


def generated(seed, path):
    """An ARFF table with gaps, also in the class, and with values that are declared and never used."""
    random = np.random.default_rng(seed)
    rows = int(random.choice([60, 400, 2500]))
    codes = [random.geometric(0.4, rows).clip(max=size) for size in (2, 4, 9, 25)]
    numbers = [np.round(random.normal(size=rows), digits) for digits in (0, 1, 3)]
    score = (codes[1] == 2) * 1.5 + codes[2] % 2 + numbers[1] * (codes[0] - 1.2) + numbers[2] + random.normal(size=rows)
    y = np.digitize(score, [1] if seed % 2 else [0, 1, 2.5])
    cells = np.array(
        [*(np.char.add("v", own.astype(str)) for own in codes), *numbers, np.char.add("c", y.astype(str))], object
    )
    cells[random.random(cells.shape) < random.choice([0, 0.03, 0.2], (len(cells), 1))] = "?"
    header = [
        f"@attribute a{size} {{{','.join(f'v{v}' for v in random.permutation(size + 1) + 1)}}}"
        for size in (2, 4, 9, 25)
    ]
    header += [f"@attribute n{j} numeric" for j in range(3)] + ["@attribute y {c3,c0,c2,c1}", "@data"]
    path.write_text("\n".join(["@relation generated", *header, *(",".join(map(str, row)) for row in cells.T)]) + "\n")
    return path


@needs_weka
@pytest.mark.parametrize("seed", range(18))
def test_generated_tables_give_j48s_tree(seed, tmp_path):
    path, (flags, params) = generated(seed, tmp_path / "t.arff"), list(OPTIONS.items())[seed // 3 % len(OPTIONS)]
    assert j48.lines_of(C45Classifier(smoothing=0, **params).fit(path, "y"), path) == j48.run(path, *flags.split())
