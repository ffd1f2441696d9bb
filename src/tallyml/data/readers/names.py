"""Column names: making them usable, and checking that several files have the same."""

import unicodedata
from collections.abc import Sequence

from tallyml.base.errors import TallyError, listed, notify
from tallyml.base.limits import MAX_COLUMNS
from tallyml.data.readers.files import File
from tallyml.data.table import numbered_names


def check_width(file: File, width: int, limit: int = MAX_COLUMNS) -> None:
    if width > limit:
        raise TallyError(f"{file} has {width:,} columns, past the limit of {limit:,}.")


def check_patterns(file: File, names: Sequence[str]) -> None:
    if odd := [name for name in names if name.startswith("^") and name.endswith("$")]:
        raise TallyError(f"{file}: Polars, which reads it, takes a name such as {odd[0]!r} for a pattern. Rename it.")


def plain_name(text: str) -> str:
    """Without what cannot be seen, as `spellings.cleaned` leaves a cell."""
    return unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))


def distinct_names(file: File, header: Sequence[str]) -> list[str]:
    """A header's cells as names. Those that are empty or repeated get one made up."""
    written = [plain_name(cell) for cell in header]
    if all(written) and len(set(written)) == len(written):
        return written
    # pandas and R write their row numbers first, under no name.
    spare = ["index", *numbered_names(len(written))[1:]]
    taken, copies = set(written), dict.fromkeys(written, 0)
    names, renamed = [], []
    for position, cell in enumerate(written):
        name = stem = cell or spare[position]
        if not cell or copies[cell]:
            while name in taken:
                copies[stem] = max(copies.get(stem, 0), 1) + 1
                name = f"{stem}_{copies[stem]}"
            renamed += [name] * bool(cell)
        copies[cell] = max(copies[cell], 1)
        taken.add(name)
        names.append(name)
    if renamed:
        notify(f"{file} repeats column names. The later columns are called {listed(renamed)}.")
    return names


def with_partitions(file: File, names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*names, *(key for key, _ in file.partition)]))


def matched_names(file: File, names: Sequence[str], first: File, expected: Sequence[str]) -> list[str]:
    """A later file's names as the first file spells them. Their order may differ."""
    exact = set(expected)
    loose = {name.strip().casefold(): name for name in expected}
    matched = [name if name in exact else loose.get(name.strip().casefold(), name) for name in names]
    own, wanted = with_partitions(file, matched), with_partitions(first, expected)
    if set(own) != set(wanted) or len(set(matched)) < len(matched):
        lacking, extra = sorted(set(wanted) - set(own)), sorted(set(own) - set(wanted))
        faults = [f"lacks {listed(lacking)}"] * bool(lacking) + [f"also has {listed(extra)}"] * bool(extra)
        raise TallyError(
            f"The columns of {file} differ from those of {first}: it {' and '.join(faults) or 'repeats one'}."
        )
    return matched
