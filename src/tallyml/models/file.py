"""The model file. `docs/model-file.md` describes the format. Loading one runs no code from it."""

from __future__ import annotations

import hashlib
import json
import math
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

from tallyml.base.errors import TallyError
from tallyml.base.files import replacing
from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.base.version import __version__
from tallyml.data.batch import Kind
from tallyml.data.columns import Columns
from tallyml.data.model import State
from tallyml.data.schema import Schema
from tallyml.models.fitted import Fitted
from tallyml.models.registry import LEARNERS, learner_of, params_from_json, params_to_json

MAGIC = b"\x89TALLY\r\n"
FORMAT = 1
PREFIX = struct.Struct("<8sIQQ")
"""The magic bytes, the format version, the header's length and the file's."""
DIGEST_SIZE = 32
TYPES = ("<i1", "<i2", "<i4", "<i8", "<f4", "<f8", "<u1")


def to_bytes(fitted: Fitted) -> bytes:
    return b"".join(_parts(fitted))


def _parts(fitted: Fitted) -> list[Any]:
    """The file as buffers, among which are the model's own arrays."""
    state = fitted.model.state()
    types = {name: f"<{array.dtype.kind}{array.itemsize}" for name, array in state.arrays.items()}
    header = {
        "written_by": __version__,
        "learner": learner_of(fitted.params).name,
        "params": params_to_json(fitted.params),
        "options": fitted.options,
        "rows": fitted.rows,
        "schema": fitted.model.schema.to_json(),
        "values": state.values,
        "arrays": [{"name": name, "type": types[name], "shape": array.shape} for name, array in state.arrays.items()],
    }
    parts: list[Any] = [json.dumps(header, separators=(",", ":")).encode()]
    parts += [np.ravel(array).astype(types[name], copy=False).view(np.uint8) for name, array in state.arrays.items()]
    parts.insert(0, PREFIX.pack(MAGIC, FORMAT, len(parts[0]), PREFIX.size + sum(map(len, parts)) + DIGEST_SIZE))
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return [*parts, digest.digest()]


def from_bytes(content: bytes, name: str) -> Fitted:
    again = "Restore it from a copy, or train the model again."
    if not content or not content.startswith(MAGIC[: len(content)]):
        raise TallyError(f"{name} is not a tallyml model file. Give a file that `train -o` or `save` wrote.")
    _, version, header_size, size = PREFIX.unpack_from(content) if len(content) >= PREFIX.size else (0, 1, 0, math.inf)
    if version > FORMAT:
        raise TallyError(
            f"{name} is in model format {version}, and this tallyml reads up to format {FORMAT}. Upgrade tallyml."
        )
    if len(content) < size:
        raise TallyError(f"{name} is truncated: it ends after {len(content):,} bytes. {again}")
    body = memoryview(content)[:-DIGEST_SIZE]
    if hashlib.sha256(body).digest() != content[-DIGEST_SIZE:]:
        raise TallyError(f"{name} is damaged: its checksum does not match. {again}")
    try:
        header = json.loads(bytes(body[PREFIX.size : PREFIX.size + header_size]))
        if header["learner"] in LEARNERS:
            return _restore(header, body[PREFIX.size + header_size :])
    except (
        ValueError,
        KeyError,
        TypeError,
        IndexError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise TallyError(f"{name} is damaged ({error}). {again}") from error
    raise TallyError(f"{name} holds a {header['learner']!r} model, which this tallyml does not know. Upgrade tallyml.")


def _restore(header: dict[str, Any], data: memoryview) -> Fitted:
    arrays = {}
    for entry in header["arrays"]:
        shape = entry["shape"]
        if entry["type"] not in TYPES or len(shape) > 2 or not _all(int, shape) or min(shape, default=0) < 0:
            raise ValueError("an array has an unknown type or shape")
        stored = np.frombuffer(data, entry["type"], math.prod(shape))
        if max(shape, default=0) > max(stored.size, MAX_SPARSE_COLUMNS):
            raise ValueError("an array with no items has too many rows")
        arrays[entry["name"]] = stored.astype(entry["type"][1:]).reshape(shape)
        data = data[stored.nbytes :]
    learner, schema = LEARNERS[header["learner"]], Schema.from_json(header["schema"])
    _check_schema(schema)
    _check_options(header["options"])
    json.dumps([header["values"], header["options"]], allow_nan=False)
    if not (type(header["rows"]) is int and 0 < header["rows"] < 2**63):
        raise ValueError("its count of rows is out of range")
    model = learner.model.restore(schema, State(header["values"], arrays))
    if model.schema.multilabel != learner.multilabel:
        raise ValueError("its labels do not fit its learner")
    return Fitted(params_from_json(learner.name, header["params"]), model, header["rows"], header["options"])


def _all(kind: type, values: Any) -> bool:
    return isinstance(values, list) and set(map(type, values)) <= {kind}


def _distinct(kind: type, values: Any) -> bool:
    return _all(kind, values) and len(set(values)) == len(values)


def _check_schema(schema: Schema) -> None:
    columns, classes, position = Columns.of(schema.columns), schema.classes, schema.target_position
    special = columns.special.values()
    listing = [column for column in special if column.categories != []]
    sound = {
        "target": type(schema.target) is str and (position is None or type(position) is int),
        "classes": _distinct(type(classes[0]), classes) and all(label == label for label in classes),
        "columns": len(schema.features) and _distinct(str, list(columns.names.given)),
        "categories": all(own.kind == Kind.CATEGORICAL and _distinct(str, own.categories) for own in listing),
        "flags": _all(bool, [schema.named, schema.multilabel, *(column.wide_integer for column in special)]),
        "gap markers": _all(str, schema.conventions.missing),
    }
    if faulty := [what for what, holds in sound.items() if not holds]:
        raise ValueError(f"its schema has unsound {faulty[0]}")


def _check_options(options: dict[str, Any]) -> None:
    weights = options.get("class_weight")
    shares = dict(weights).values() if isinstance(weights, list) else []
    named = all(options.get(name) is None or _all(str, options[name]) for name in ("columns", "categorical"))
    if not (
        named and isinstance(weights, str | list | None) and _all(float, [*shares, options.get("mean_weight", 1.0)])
    ):
        raise ValueError("its options are unsound")


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    parts = _parts(fitted)
    with replacing(path) as file:
        file.writelines(parts)


def load(path: str | os.PathLike[str]) -> Fitted:
    try:
        with Path(path).open("rb", buffering=0) as file:
            # A foreign file, which may be huge, is refused on its first bytes.
            content = file.read(len(MAGIC))
            if content == MAGIC and file.seekable():
                file.seek(0)
                content = file.readall()  # Joining would copy it.
            elif MAGIC.startswith(content):
                content += file.readall()
    except OSError as error:
        raise TallyError(f"Cannot read the model {os.fspath(path)}: {error.strerror}. Check the path.") from error
    return from_bytes(content, os.fspath(path))
