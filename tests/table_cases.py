"""Small tables of every kind of column, and a check of records that owes nothing to the package."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = ["amount", "age", "score", "visits"]


def loans(rows=300, seed=0):
    """Real and whole numbers, missing cells, a category, and labels that are words."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "amount": random.normal(5000, 1500, rows).round(2),
            "age": random.integers(18, 70, rows),
            "score": random.random(rows).round(3),
            "visits": random.integers(0, 5, rows),
            "region": random.choice(["east", "north", "west"], rows),
        }
    )
    risk = (x.amount - 5000) / 1500 - (x.age - 44) / 15 + 3 * (x.score - 0.5) + x.visits - 2
    y = pd.Series(np.where(risk + 2.5 * (x.region == "west") > 1, "fraud", "fine"), name="verdict")
    x.loc[::7, "score"] = np.nan
    return x, y


def pipeline(last, x, y):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, NUMBERS), (OneHotEncoder(sparse_output=False), ["region"]))
    return make_pipeline(columns, last).fit(x, y)


def assert_valid(records, x):
    """`records` could be rows of `x`, as far as types, ranges and categories go."""
    assert set(records.region) <= set(x.region)
    for name in NUMBERS:
        assert records[name].dropna().between(x[name].min(), x[name].max()).all()
    assert (records[["age", "visits"]] % 1 == 0).all().all()


def units(result):
    return {each.name: each.unit for each in result.records.table.columns}
