"""scikit-learn, XGBoost and LightGBM: their own verdicts, exact answers, and the search on trees."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from table_cases import assert_valid, loans, pipeline, units

import epsball
from epsball.core import norms
from epsball.scheduler.cells.linear import least_change

X, Y = loans()
ORDERS = {"linf": np.inf, "l2": 2, "l1": 1, "l0": 0}
FEW = {"rows": ":10", "queries": 300, "norm": "l2"}


@pytest.mark.parametrize(
    "last",
    [
        RandomForestClassifier(10, random_state=0),
        HistGradientBoostingClassifier(max_iter=10),
        LinearSVC(),
        KNeighborsClassifier(),
    ],
    ids=lambda last: type(last).__name__,
)
def test_examples_are_valid_records_that_fool_the_pipeline(last):
    model = pipeline(last, X, Y)
    result = epsball.audit(model, X, Y, **FEW)
    assert result.fooled.all()
    assert (model.predict(result.x) != Y[:10]).all()
    assert result.x.dtypes.equals(X.dtypes)
    assert result.x.isna().equals(X[:10].isna())
    assert_valid(result.x, X)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_native_files_keep_the_order_of_categories_that_training_saw(library, tmp_path):
    x, y = X.astype({"region": pd.CategoricalDtype(["west", "east", "north"])}), (Y == "fraud").astype(int)
    if library == "xgboost":
        model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1).fit(x, y)
        model.save_model(path := tmp_path / "model.json")
    else:
        model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(x, y)
        model.booster_.save_model(path := tmp_path / "model.txt")
    X.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    for given, data in ((path, tmp_path / "data.csv"), (model, x.assign(y=y))):
        result = epsball.audit(given, data, label="y", **FEW)
        assert (result.samples.clean_prediction == model.predict(x[:10])).all()
        assert (model.predict(result.x[list(x)].astype(x.dtypes)) != y[:10]).all()


def test_a_skops_file_loads_unless_it_would_call_a_function(tmp_path):
    skops.io.dump(pipeline(DecisionTreeClassifier(), X, Y), tmp_path / "tree.skops")
    assert epsball.audit(tmp_path / "tree.skops", X, Y, **FEW).fooled.all()
    calling = make_pipeline(FunctionTransformer(abs), LogisticRegression()).fit(X[["age"]], Y)
    skops.io.dump(calling, tmp_path / "calls.skops")
    with pytest.raises(epsball.InputError, match="--trust"):
        epsball.load_model(tmp_path / "calls.skops")
    assert epsball.load_model(tmp_path / "calls.skops", trust=True).labels == ["fine", "fraud"]


@pytest.mark.parametrize("last", [LogisticRegression(), RandomForestClassifier(10, random_state=0)])
def test_a_threshold_gives_the_verdict(last):
    model = pipeline(last, X, Y)
    result = epsball.audit(model, X, Y, threshold=0.2, only="fraud", limit=10, norm="l2", queries=400)
    share = model.predict_proba(result.x)[:, 1]
    assert result.fooled.all()
    assert (share < 0.2).all()
    np.testing.assert_allclose(result.samples.top_probability[:, 0], 1 - share, atol=1e-4)


def test_predict_outranks_the_top_probability():
    class Wary(LogisticRegression):
        def predict(self, x):
            return self.classes_[(self.predict_proba(x)[:, 1] > 0.1).astype(int)]

    model = pipeline(Wary(), X, Y)
    result = epsball.audit(model, X, Y, only="fraud", limit=6, norm="l2", queries=400)
    assert result.fooled.all()
    assert (model.predict(result.x) == "fine").all()


@pytest.mark.parametrize("classes", [(-1, 1), (1, 2), (False, True)])
def test_labels_are_the_estimators_own_values(classes):
    x, y = X[["amount", "age"]].to_numpy(), np.where(Y == "fraud", classes[1], classes[0])
    model = LogisticRegression().fit(x, y)
    result = epsball.audit(model, x, y, target=classes[0], norm="l2")
    assert result.clean_accuracy == model.score(x, y)
    assert (model.predict(result.x[result.fooled]) == classes[0]).all()
    assert result.fooled[y == classes[1]].all()


def test_a_class_that_training_never_saw_counts_as_wrong():
    model, y = pipeline(LogisticRegression(), X, Y), Y.mask(Y.index == 3, "appeal")
    result = epsball.audit(model, X, y, norm="l2", rows=":20")
    assert result.clean_accuracy == model.score(X[:20], y[:20])
    assert "unseen-classes" in [each.code for each in result.findings]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomForestClassifier(), "not fitted"),
        (LinearRegression().fit(X[["age"]], X.visits), "not a classifier"),
    ],
)
def test_what_is_no_fitted_classifier_is_refused(model, message):
    with pytest.raises(epsball.InputError, match=message):
        epsball.load_model(model)


@pytest.mark.parametrize("norm", ORDERS)
def test_the_solver_agrees_with_trying_every_point(norm):
    generator = torch.Generator().manual_seed(0)
    slope, wanted = (torch.rand(60, n, generator=generator).double() for n in (4, 1))
    steps = torch.tensor([1, 0.5, 0.2, 0.125]).double()
    counts = torch.tensor([1, 2, 5, 8])
    points = torch.cartesian_prod(*(torch.arange(n + 1) for n in counts)) * steps
    sizes = norms.named(norm).size(points).expand(60, -1).masked_fill(slope @ points.T < wanted, torch.inf)
    moves, proved = least_change(norms.named(norm), slope, (counts * steps).expand(60, -1), steps, wanted)
    able = sizes.amin(1).isfinite()
    assert proved.all()
    assert ((moves * slope).sum(1) >= wanted[:, 0])[able].all()
    torch.testing.assert_close(norms.named(norm).size(moves)[able], sizes.amin(1)[able], rtol=2e-4, atol=0)


def every_record(model, result, at, axes, norm):
    """The least distance from row `at` to a wrong answer, over a grid of values."""
    grid, unit = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes)), units(result)
    grid = X.iloc[[at] * len(grid)].reset_index(drop=True).assign(**grid)
    sizes = [
        grid[name] != X[name][at] if name == "region" else (grid[name] - X[name][at]).abs() / unit[name]
        for name in axes
    ]
    distance = np.linalg.norm(np.stack(sizes, 1).astype(float), ORDERS[norm], axis=1)
    return np.where(model.predict(grid) != Y[at], distance, np.inf).min()


@pytest.mark.parametrize(
    ("last", "access", "norm"),
    [
        *((LogisticRegression(), "scores", norm) for norm in ORDERS),
        *((RandomForestClassifier(10, random_state=0), "scores", norm) for norm in ORDERS),
        (DecisionTreeClassifier(random_state=0), "labels", "l2"),
    ],
)
def test_the_closest_record_is_found_among_whole_numbers_and_categories(last, access, norm):
    model = pipeline(last, X, Y)
    axes = {"age": range(18, 70), "visits": range(5), "region": ["east", "north", "west"]}
    result = epsball.audit(
        model,
        X,
        Y,
        norm=norm,
        rows=":12",
        access=access,
        effort="quick",
        constraints={"changeable": list(axes)},
    )
    best = np.array([every_record(model, result, at, axes, norm) for at in range(12)])
    linear = isinstance(last, LogisticRegression)
    assert ("exact" in [each.code for each in result.findings]) == linear
    assert (result.distance >= best * (1 - 1e-5)).all()
    assert (result.distance <= best * (1 + 1e-4)).sum() >= (12 if linear else 10)
    assert access == "labels" or (result.distance <= 1.05 * best).all()


def test_a_linear_model_on_an_array_gets_the_distance_to_its_plane():
    x = 0.45 + 0.1 * np.random.default_rng(0).random((200, 6))
    y = x[:, :3].argmax(1)
    model = LogisticRegression(alpha=1e-3).fit(x, y)
    result = epsball.audit(model, x[:30], norm="l2")
    scores, label = model.decision_function(x[:30]), model.predict(x[:30])
    gaps = scores[np.arange(30), label, None] - scores
    lengths = np.linalg.norm(model.coef_[None] - model.coef_[label][:, None], axis=2)
    best = np.where(lengths > 0, gaps / lengths.clip(1e-12), np.inf).min(1)
    np.testing.assert_allclose(result.distance, best, rtol=1e-3, atol=2e-6)


def test_inputs_share_the_queries_for_a_linear_models_slopes():
    x = 0.45 + 0.1 * np.random.default_rng(0).random((60, 300))
    model = LogisticRegression(alpha=1e-3).fit(x, x[:, :3].sum(1) > 1.5)
    result = epsball.audit(model, x, norm="l2", queries=40)
    best = np.abs(model.decision_function(x)) / np.linalg.norm(model.coef_)
    np.testing.assert_allclose(result.distance, best, rtol=1e-3)
    assert "exact" in [each.code for each in result.findings]


def test_the_same_result_in_any_units():
    def distances(scale):
        x = X.assign(amount=X.amount * scale)
        return epsball.audit(pipeline(LogisticRegression(), x, Y), x, Y, norm="l2", rows=":20").distance

    np.testing.assert_allclose(distances(1e-6), distances(1.0), rtol=1e-3)


def test_one_outlier_does_not_set_a_unit():
    model, x = pipeline(LogisticRegression(), X, Y), X[:40].copy()
    x.loc[5, "amount"] = 1e12
    unit = units(epsball.audit(model, x, Y[:40], norm="l2"))["amount"]
    assert 0.5 < unit / np.ptp(X.amount[:40]) <= 1
