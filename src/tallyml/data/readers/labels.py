"""Which columns of multi-label data are the labels."""

import os
from collections.abc import Sequence
from xml.etree import ElementTree

from tallyml.base.errors import TallyError
from tallyml.data.readers.files import find_files
from tallyml.data.table import Table


def find_labels(table: Table, given: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The columns that `given` names, itself or in MULAN's XML files, in the table's order."""
    names = []
    for item in (os.fspath(own) for own in given):
        is_file = item.lower().endswith(".xml") and item not in table.names
        names += _mulan_labels(item) if is_file else [item]
    found = set(table.find(names, "label column"))
    return [name for name in table.names if name in found]


def _mulan_labels(path: str) -> list[str]:
    file = find_files([path])[0]
    try:
        with file.unpacked() as stream:
            root = ElementTree.fromstring(stream.read())
    except (ElementTree.ParseError, LookupError) as error:
        raise TallyError(f"{file} is not XML: {error}.") from error
    # Labels may nest, to form a hierarchy.
    names = [label.attrib["name"] for label in root.iterfind(".//{*}label[@name]")]
    if not names:
        raise TallyError(f'{file} names no label. MULAN writes each as <label name="..."/>.')
    return names
