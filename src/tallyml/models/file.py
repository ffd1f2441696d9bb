"""The model file. `docs/model-file.md` describes the format. Loading one runs no code from it."""

import hashlib
import json
import math
import os
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallyml.base.errors import TallyError
from tallyml.base.files import replacing
from tallyml.base.limits import MAX_SPARSE_COLUMNS
from tallyml.base.version import __version__
from tallyml.data.batch import Kind, narrowest_integer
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
FEWEST_NARROWED = 2**12
"""Shorter arrays of integers are stored as they are."""


def to_bytes(fitted: Fitted) -> bytes:
    return b"".join(_parts(fitted))


def _parts(fitted: Fitted) -> list[Any]:
    """The file as buffers, among which are the model's own arrays."""
    state = fitted.model.state()
    # The widest types come first, after a padded header, so that each array is aligned and is used where it is read.
    stored = sorted(((name, _stored(array)) for name, array in state.arrays.items()), key=lambda own: -own[1].itemsize)
    header = {
        "written_by": __version__,
        "learner": learner_of(fitted.params).name,
        "params": params_to_json(fitted.params),
        "options": fitted.options,
        "rows": fitted.rows,
        "schema": fitted.model.schema.to_json(),
        "values": state.values,
        "arrays": [_entry(name, array, state.arrays[name]) for name, array in stored],
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    parts: list[Any] = [text + b" " * (-(PREFIX.size + len(text)) % 8)]
    parts += [np.ravel(array).view(np.uint8) for _, array in stored]
    parts.insert(0, PREFIX.pack(MAGIC, FORMAT, len(parts[0]), PREFIX.size + sum(map(len, parts)) + DIGEST_SIZE))
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return [*parts, digest.digest()]


def _stored(array: NDArray[Any]) -> NDArray[Any]:
    """Most counts are small, and a byte costs more to hash and write than to save."""
    narrows = array.dtype.kind == "i" and array.size >= FEWEST_NARROWED
    dtype = narrowest_integer(int(array.min()), int(array.max())) if narrows else array.dtype
    return array.astype(dtype.newbyteorder("<"), copy=False)


def _entry(name: str, stored: NDArray[Any], array: NDArray[Any]) -> dict[str, Any]:
    entry = {"name": name, "type": f"<{stored.dtype.kind}{stored.itemsize}", "shape": array.shape}
    return entry | ({"widen_to": f"<i{array.itemsize}"} if stored.itemsize < array.itemsize else {})


def from_bytes(content: bytes | memoryview, name: str) -> Fitted:
    """The model keeps a writable `content` as its own."""
    again = "Restore it from a copy, or train the model again."
    if not content or not MAGIC.startswith(content[: len(MAGIC)]):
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
        shape, dtype = entry["shape"], entry.get("widen_to", entry["type"])
        known = entry["type"] in TYPES and dtype in TYPES and entry["type"][1] == dtype[1] and entry["type"] <= dtype
        if not known or len(shape) > 2 or not _all(int, shape) or min(shape, default=0) < 0:
            raise ValueError("an array has an unknown type or shape")
        stored = np.frombuffer(data, entry["type"], math.prod(shape))
        if max(shape, default=0) > max(stored.size, MAX_SPARSE_COLUMNS):
            raise ValueError("an array with no items has too many rows")
        arrays[entry["name"]] = stored.astype(dtype[1:], copy=not stored.flags.behaved).reshape(shape)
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
    for texts in [map(str, classes), *(own.categories for own in listing)]:
        "".join(texts).encode()  # JSON can spell a lone surrogate, which no data holds and Arrow cannot take.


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
        with open(path, "rb") as file:
            # A foreign file, which may be huge, is refused on its first bytes.
            content: bytes | memoryview = file.read(len(MAGIC))
            if content == MAGIC and file.seekable():
                content = np.empty(file.seek(0, os.SEEK_END), np.uint8).data
                file.seek(0)
                content = content[: file.readinto(content)]
            elif MAGIC.startswith(content):
                content = bytes(content) + file.read()
    except OSError as error:
        raise TallyError(f"Cannot read the model {os.fspath(path)}: {error.strerror}. Check the path.") from error
    return from_bytes(content, os.fspath(path))
