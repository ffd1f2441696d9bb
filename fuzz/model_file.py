"""Fuzz the model file: `python -m fuzz.model_file -max_total_time=600`. It needs atheris.

A mutation of raw bytes would stop at the checksum. So the input is read as a list of edits to the header and the
arrays of a sound model, which is then packed and signed again. Whatever loads must also predict and export. Kernels
run as plain Python, where NumPy checks each index; a negative one, which it would let pass, is refused here.
"""

import copy
import hashlib
import io
import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

SAMPLES = Path(__file__).parents[1] / "tests/models/samples"
ROWS = str(SAMPLES.resolve() / "rows.csv")
NUMBERS = [0, 1, -1, 2, -2, 3, 7, 127, 255, 2**31 - 1, -(2**31), 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.5, -0.0, 5e-324, 1e-300, 1e300, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan]
VALUES = [*NUMBERS, *FLOATS, 2**64, 10**400, None, True, False, "", "x", "\0", "\ud800", [], [0], ["x"], [[]], {}]
WORDS = "numeric categorical date ignored us ns tree c45 bagging bayes knn mlknn relevance cosine distance balanced"
KEYS = "categories wide_integer unit empty conventions multilabel empty_leaves mean_weight models link estimator"
Parts = tuple[dict[str, Any], dict[str, np.ndarray]]


def unpacked(content: bytes) -> Parts:
    from tallyml.models.file import PREFIX

    stream = io.BytesIO(content[PREFIX.size :])
    header, arrays = json.loads(stream.read(PREFIX.unpack_from(content)[2])), {}
    for entry in header.pop("arrays"):
        array = np.empty(entry["shape"], entry["type"])
        stream.readinto(array.reshape(-1).view(np.uint8))
        arrays[entry["name"]] = array.astype(entry.get("widen_to", entry["type"]))
    return header, arrays


def packed(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
    from tallyml.models.file import DIGEST_SIZE, FORMAT, MAGIC, PREFIX

    entries = [{"name": name, "type": "<" + own.dtype.str[1:], "shape": own.shape} for name, own in arrays.items()]
    text = json.dumps({"arrays": entries} | header).encode()
    body = text + b"".join(array.tobytes() for array in arrays.values())
    content = PREFIX.pack(MAGIC, FORMAT, len(text), PREFIX.size + len(body) + DIGEST_SIZE) + body
    return content + hashlib.sha256(content).digest()


def sound_models() -> list[tuple[Parts, Any]]:
    """Each with rows to predict: the saved samples, and the layouts that they lack."""
    import polars as pl
    from scipy.sparse import csr_array

    import tallyml as tm
    from tallyml.models.file import to_bytes

    rows = pl.read_csv(ROWS, try_parse_dates=True)
    found = [(unpacked(path.read_bytes()), rows) for path in sorted(SAMPLES.glob("*.tally"))]
    with patch("tallyml.engines.base.Engine.side_bytes", 100):  # So that it refers to its rows.
        found.append((unpacked(to_bytes(tm.KNNClassifier().fit(ROWS, "y")._fitted)), rows))
    counts = np.random.default_rng(0).poisson(0.7, (20, 4))
    sparse, y, marks = csr_array(counts * 1.0), counts[:, 0] > 0, (counts[:, :2] > 0) * 1
    for model, X, target in [
        (tm.TreeClassifier(), sparse, y),
        (tm.NaiveBayesClassifier(), sparse, y),
        (tm.KNNClassifier(metric="cosine"), sparse, y),
        (tm.MLkNNClassifier(n_neighbors=3), sparse, marks),
        (tm.BinaryRelevanceClassifier(estimator=tm.KNNClassifier()), counts, marks),
        (tm.BinaryRelevanceClassifier(estimator=tm.NaiveBayesClassifier()), counts, marks),
        (tm.BinaryRelevanceClassifier(estimator=tm.BaggedTreesClassifier(n_estimators=2)), counts, marks),
    ]:
        found.append((unpacked(to_bytes(model.fit(X, target)._fitted)), X))
    return found


class Choices:
    """Each is two of the input's bytes."""

    def __init__(self, data: bytes) -> None:
        self.left = np.frombuffer(data[: len(data) // 2 * 2], "<u2").tolist()[::-1]

    def of(self, options: Any) -> Any:
        return options[(self.left.pop() if self.left else 0) % len(options)]


def places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Every container in some JSON, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def edit_header(header: dict[str, Any], pick: Any) -> None:
    everywhere = list(places(header))
    (owner, key), (other, other_key) = pick(everywhere), pick(everywhere)
    value = copy.deepcopy(pick([pick(VALUES), pick(VALUES), pick(WORDS.split()), other[other_key]]))
    match pick(["set", "set", "drop", "add"]):
        case "set":
            owner[key] = value
        case "drop":
            del owner[key]
        case "add" if isinstance(owner, list):
            owner.append(copy.deepcopy(pick([owner[key], value])))
        case "add":
            owner[pick(KEYS.split())] = value


@np.errstate(all="ignore")
def edit_arrays(arrays: dict[str, np.ndarray], pick: Any) -> None:
    name = pick(list(arrays))
    array, flat = arrays[name], arrays[name].reshape(-1)
    at, other = pick(range(len(flat) or 1)), pick(range(len(flat) or 1))
    value = np.array(pick([pick(NUMBERS), pick(FLOATS)])).astype(array.dtype)
    match pick(["set", "set", "move", "swap", "fill", "type", "shape", "rename"]):
        case "set" if len(flat):
            flat[at] = value
        case "move" if len(flat):  # It keeps the sum.
            flat[at] += value
            flat[other] -= value
        case "swap" if len(flat):
            flat[[at, other]] = flat[[other, at]]
        case "fill":
            flat[:] = value
        case "type":
            arrays[name] = array.astype(pick(["i1", "i2", "i4", "i8", "f4", "f8", "u1"]))
        case "shape":
            shapes = [flat, flat[:at], flat[:0], array[None], array[..., None], array.T, np.append(flat, value), value]
            arrays[name] = pick(shapes).copy()
        case "rename":
            arrays[pick([f"-{name}", f"1{name}", pick(list(arrays))])] = arrays.pop(name)


def damaged(models: list[tuple[Parts, Any]], data: bytes) -> tuple[bytes, Any]:
    """A model file with the edits that `data` spells, and rows to predict."""
    choices = Choices(data)
    parts, rows = choices.of(models)
    header, arrays = copy.deepcopy(parts)
    while choices.left and header and arrays:
        if choices.of([True, False]):
            edit_header(header, choices.of)
        else:
            edit_arrays(arrays, choices.of)
    return packed(header, arrays), rows


def use(content: bytes, rows: Any) -> bool:
    """Whether the file loads. Any fault but a `TallyError` is raised."""
    from tallyml import TallyError
    from tallyml.estimators.classifiers import estimator_of
    from tallyml.export import PAGE, WRITERS
    from tallyml.models.file import from_bytes, to_bytes

    try:
        fitted = from_bytes(content, "model")
    except TallyError:
        return False
    model = estimator_of(fitted)
    assert from_bytes(to_bytes(fitted), "model").fingerprint == model.fingerprint_
    link = fitted.model.state().values.get("link")
    if link is None or link["reading"]["source"] == [ROWS]:  # It would read whatever the file names.
        with suppress(TallyError):
            assert len(model.predict(rows)) == rows.shape[0]
            shares = model.predict_proba(rows)
            assert ((shares >= 0) & (shares <= 1 + 1e-9)).all(), "these are no probabilities"
    for format in [*WRITERS[type(fitted.model).__name__], *PAGE]:
        with suppress(TallyError):
            assert model.export(format)
    return True


class Pointer(np.ndarray):
    """A struct's array field. Compiled, a negative index would reach the memory before it."""

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(self._checked(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(self._checked(index), value)

    @staticmethod
    def _checked(index: Any) -> Any:
        first = index.start if isinstance(index, slice) else index
        if isinstance(first, int | np.integer) and first < 0:
            raise IndexError(f"the index {first} is negative")
        return index


def check_indexes() -> None:
    """Before Numba is imported."""
    os.environ["NUMBA_DISABLE_JIT"] = "1"
    from tallyml.base import jit, struct

    kernels, plain = set(), struct._Field.__get__

    def field(*arguments: Any) -> Any:
        found = plain(*arguments)
        return found.view(Pointer) if isinstance(found, np.ndarray) and sys._getframe(1).f_code in kernels else found

    jit._compile = lambda function, **_: kernels.add(function.__code__) or function
    struct._Field.__get__ = field


def main() -> None:
    import atheris

    warnings.simplefilter("ignore")
    with atheris.instrument_imports(include=["tallyml"], enable_loader_override=False):
        check_indexes()
        models = sound_models()
        assert all(use(packed(*parts), rows) for parts, rows in models)
    atheris.Setup([*sys.argv, "-max_len=80", "-len_control=0", "-timeout=10"], lambda data: use(*damaged(models, data)))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
