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
from tallyml.base.version import __version__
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
    parts = [json.dumps(header, separators=(",", ":")).encode()]
    parts += [array.astype(types[name], copy=False).tobytes() for name, array in state.arrays.items()]
    size = PREFIX.size + sum(map(len, parts)) + DIGEST_SIZE
    content = b"".join([PREFIX.pack(MAGIC, FORMAT, len(parts[0]), size), *parts])
    return content + hashlib.sha256(content).digest()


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
        OverflowError,
        RecursionError,
    ) as error:
        raise TallyError(f"{name} is damaged ({error}). {again}") from error
    raise TallyError(f"{name} holds a {header['learner']!r} model, which this tallyml does not know. Upgrade tallyml.")


def _restore(header: dict[str, Any], data: memoryview) -> Fitted:
    arrays = {}
    for entry in header["arrays"]:
        if entry["type"] not in TYPES or min(entry["shape"], default=0) < 0:
            raise ValueError("an array has an unknown type or shape")
        stored = np.frombuffer(data, entry["type"], math.prod(entry["shape"]))
        arrays[entry["name"]] = stored.astype(entry["type"][1:]).reshape(entry["shape"])
        data = data[stored.nbytes :]
    learner = LEARNERS[header["learner"]]
    model = learner.model.restore(Schema.from_json(header["schema"]), State(header["values"], arrays))
    if model.schema.multilabel != learner.multilabel:
        raise ValueError("its labels do not fit its learner")
    return Fitted(params_from_json(learner.name, header["params"]), model, int(header["rows"]), dict(header["options"]))


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    content = to_bytes(fitted)
    with replacing(path) as file:
        file.write(content)


def load(path: str | os.PathLike[str]) -> Fitted:
    try:
        with Path(path).open("rb") as file:
            # A foreign file, which may be huge, is refused on its first bytes.
            content = file.read(len(MAGIC))
            content += file.read() if content == MAGIC else b""
    except OSError as error:
        raise TallyError(f"Cannot read the model {os.fspath(path)}: {error.strerror}. Check the path.") from error
    return from_bytes(content, os.fspath(path))
