"""What the tests of pages and pictures share."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

from tallyml.data.batch import Kind
from tallyml.data.keys import HIGHEST, keys_of
from tallyml.data.schema import Column, Schema
from tallyml.models.fitted import Fitted
from tallyml.trees.growth.draft import LEAF
from tallyml.trees.learners import DefaultTree
from tallyml.trees.members import NO_BRANCH
from tallyml.trees.model import TreeModel
from tallyml.trees.tree import Tree

AWKWARD = {
    "<script>window.ran=1</script>": "<script>window.ran=1</script>",
    "\"'><img src=x onerror=ran=1>": "\"'><img src=x onerror=ran=1>",
    "</style></title>{{7*7}}&lt;]]>": "</style></title>{{7*7}}&lt;]]>",
    "a\\N\\l\\": "a\\N\\l\\",
    "b\x01\x1b\n\uffff\u202eevil": "b\\x01\\x1b\\n\\uffff\\u202eevil",
    "W" * 90: "W" * 90,
}
"""Names, and how each must read."""


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")
    return path


def awkward_table(rows=360):
    """Each awkward name is a class, a category and a column."""
    names, rng = list(AWKWARD), np.random.default_rng(0)
    labels = np.arange(rows) % len(names)
    table = {name: (labels == index) + rng.normal(0, 0.2, rows) for index, name in enumerate(names)}
    table["kind"] = np.array(names, object)[np.where(rng.random(rows) < 0.3, labels, rng.permutation(labels))]
    return pd.DataFrame(table), pd.Series(np.array(names, object)[labels], name="<b>target</b>")


def built_tree(inner):
    """A binary tree whose nodes, breadth first, are tests where `inner` says so."""
    size, zeros = len(inner), np.zeros(len(inner), np.int32)
    counts = np.column_stack([np.arange(size) % 2, 1 - np.arange(size) % 2])
    tree = Tree(
        np.where(inner, 0, LEAF).astype(np.int32),
        np.where(inner, keys_of(np.arange(size) + 0.5), HIGHEST),
        2 * inner.astype(np.int32),
        zeros + NO_BRANCH,
        zeros,
        zeros[:0],
        zeros[:0],
        counts,
        1,
    )
    for node in np.flatnonzero(inner)[::-1]:
        counts[node] = counts[tree.first_child[node] :][:2].sum(axis=0)
    tree.check(np.zeros(1, np.int64), 2)
    schema = Schema([Column("x", Kind.NUMERIC)], "y", ["no", "yes"])
    return Fitted(DefaultTree(), TreeModel(schema, tree, 1.0), int(counts[0].sum()))


def bushy(nodes):
    return built_tree(np.arange(nodes) < nodes // 2)


def deep(depth):
    return built_tree(np.append(np.arange(2 * depth) % 2 == 0, False))
