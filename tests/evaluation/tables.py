"""Seeded tables, and the scores that an evaluation saves."""

import numpy as np
import polars as pl

import tallyml as tm


def visits(rows=600, classes=3, seed=0):
    """Numbers, text and gaps, with a day and a clinic for each row."""
    random = np.random.default_rng(seed)
    dose, ward = random.normal(size=rows), random.choice(["north", "south", "east"], rows)
    score = dose + (ward == "east") + 0.7 * random.normal(size=rows)
    levels = np.searchsorted(np.quantile(score, np.linspace(0, 1, classes + 1)[1:-1] ** 0.6), score)
    return pl.DataFrame(
        {
            "dose": pl.Series(dose).set(pl.Series(random.random(rows) < 0.1), None),
            "ward": pl.Series(ward).set(pl.Series(random.random(rows) < 0.1), None),
            "age": random.integers(20, 90, rows),
            "day": np.datetime64("2024-01-01") + random.integers(0, 50, rows),
            "clinic": [f"c{number}" for number in random.zipf(1.5, rows) % 23],
            "y": np.array(list("abcdefgh"))[levels],
        }
    )


def tagged(rows=300, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    Y = (X[:, [0, 1, 2, 0, 3]] + random.normal(size=(rows, 5)) > [0, 0.5, 1, 1.5, -1]).astype(int)
    Y[:3], Y[3] = 0, 1
    return X, Y


def with_scores(folder, *arguments, **options):
    found = tm.evaluate(*arguments, scores=folder / "scores.parquet", **options)
    return found, pl.read_parquet(folder / "scores.parquet")


def figures(found):
    """All that must not depend on how it ran."""
    return [
        number
        for model in found
        for part in (
            model.measures.values(),
            model.split_accuracies,
            model.size.values(),
            [model.rows],
            *model.size_curve,
        )
        for number in part
    ]
