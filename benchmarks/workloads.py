"""The data that benchmarks run on: generated here, or read from a folder of public sets."""

from pathlib import Path

import numpy as np
import pandas as pd


def numeric(rows=1_000_000, label="signal", seed=0):
    """28 standard normal float32 columns. The class follows nine of them, two (XOR), or none."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 28), np.float32)
    x, noise = X.T, random.standard_normal(rows)
    if label == "xor":
        return X, ((x[0] > 0) ^ (x[1] > 0)).astype(np.int64)
    if label == "random":
        return X, (noise > 0).astype(np.int64)
    score = x[0] * x[1] + np.sin(2 * x[2]) + 0.8 * x[3] - 0.6 * np.abs(x[4]) + 0.5 * x[5] * (x[6] > 0)
    return X, (score + 0.3 * x[7] + 0.2 * x[8] + 0.5 + 0.7 * noise > 0).astype(np.int64)


def mixed(rows=1_000_000, seed=0):
    """10 numeric and 10 text columns of 2 to 1,000 values, 5% gaps, and 5 classes in the column `y`."""
    random = np.random.default_rng(seed)
    columns, score = {}, random.standard_normal(rows)
    for index, size in enumerate([2, 3, 5, 8, 12, 25, 50, 100, 300, 1000]):
        numbers, codes = random.standard_normal(rows), random.integers(size, size=rows)
        score += (numbers + random.standard_normal(size)[codes]) / (1 + index)
        names = np.array([f"v{code}" for code in range(size)] + [None], object)
        columns[f"n{index}"] = np.where(random.random(rows) < 0.05, np.nan, numbers)
        columns[f"c{index}"] = names[np.where(random.random(rows) < 0.05, size, codes)]
    columns["y"] = np.searchsorted(np.quantile(score, [0.2, 0.4, 0.6, 0.8]), score)
    return pd.DataFrame(columns)


def covertype(data: Path):
    table = pd.read_csv(data / "tables/covertype/covtype.data.gz", header=None).to_numpy()
    return np.ascontiguousarray(table[:, :-1], np.float32), table[:, -1].copy()


def repeated_csv(source: Path, copies: int, target: Path, by_record=False) -> Path:
    """The file's rows so many times over: the whole table again and again, or each row in a run."""
    header, *lines = source.read_bytes().splitlines(keepends=True)
    with target.open("wb") as file:
        file.write(header)
        file.writelines((line * copies for line in lines) if by_record else [b"".join(lines)] * copies)
    return target
