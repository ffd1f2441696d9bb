"""One tree from each of the other libraries, set up to do the same job as nearly as it can."""

import numpy as np

from benchmarks.harness import THREADS


def lightgbm_tree(X, y, depth):
    import lightgbm

    params = {"objective": "binary", "max_depth": depth, "num_leaves": 2**depth, "learning_rate": 1}
    params |= {"min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 0, "num_threads": THREADS, "verbose": -1}
    return lightgbm.train(params, lightgbm.Dataset(X, y), num_boost_round=1)


def xgboost_tree(X, y, depth, method):
    import xgboost

    params = {"objective": "binary:logistic", "max_depth": depth, "tree_method": method, "eta": 1}
    params |= {"min_child_weight": 0, "lambda": 0, "nthread": THREADS}
    return xgboost.train(params, xgboost.DMatrix(X, y, nthread=THREADS), num_boost_round=1)


def ydf_tree(data):
    """A full CART tree, from a frame or a dict of columns with the class in `y`."""
    import ydf

    learner = ydf.CartLearner(
        label="y", max_depth=-1, min_examples=1, validation_ratio=0.0, min_vocab_frequency=1, num_threads=THREADS
    )
    return learner.train(data, verbose=0)


def columns_of(X, y):
    return {f"x{j}": np.ascontiguousarray(X[:, j]) for j in range(X.shape[1])} | {"y": y}


def sklearn_tree(X, y, depth=None):
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(criterion="entropy", max_depth=depth, random_state=0).fit(X, y)


def encoded(estimator, one_hot=False):
    """A scikit-learn estimator behind an encoder for text columns."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False) if one_hot else OrdinalEncoder()
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), estimator)


SCRIPT = """
import sys, pandas
from sklearn.tree import DecisionTreeClassifier
table = pandas.read_csv(sys.argv[1], sep=";")
tree = DecisionTreeClassifier(criterion="entropy").fit(table.iloc[:, :-1], table.iloc[:, -1])
print(tree.get_n_leaves())
"""
"""What a scikit-learn user runs to get from a file of numbers to a tree."""
