"""What can be read off a fitted estimator: its columns, its categories and the shape of its scores.

Types are told by name, so that none of the libraries has to be imported, and a subclass, which may predict
in its own way, is never taken for its parent.
"""

from collections.abc import Iterator
from typing import Any, Literal

Shape = Literal["linear", "votes", "trees", "other"]  # "votes" are trees whose probabilities add up

LINEAR = {
    "LogisticRegression", "LogisticRegressionCV", "LinearSVC", "RidgeClassifier", "RidgeClassifierCV",
    "SGDClassifier", "Perceptron", "PassiveAggressiveClassifier", "LinearDiscriminantAnalysis",
}  # fmt: skip
VOTES = {"RandomForestClassifier", "ExtraTreesClassifier", "DecisionTreeClassifier", "ExtraTreeClassifier"}
BOOSTED = {"GradientBoostingClassifier", "HistGradientBoostingClassifier", "LGBMClassifier", "XGBClassifier"}
ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}
AFFINE = ENCODERS | {
    "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "SimpleImputer", "PCA", "TruncatedSVD",
    "VarianceThreshold", "SelectKBest", "SelectFromModel", "str", "NoneType",  # the last two: "passthrough"
}  # fmt: skip


def kind(step: Any) -> str:
    own = type(step).__module__.partition(".")[0] in ("sklearn", "xgboost", "lightgbm", "builtins")
    return type(step).__name__ if own else ""


def stages(estimator: Any) -> list[Any]:
    """A pipeline's steps in order, through nested pipelines and parameter searches."""
    if kind(estimator).endswith("SearchCV"):
        return stages(estimator.best_estimator_)
    if kind(estimator) == "Pipeline":
        return [stage for _, step in estimator.steps for stage in stages(step)]
    return [estimator]


def members(step: Any) -> list[Any]:
    """The estimators that a wrapper hands its rows to, unchanged."""
    if kind(step) == "CalibratedClassifierCV":
        return [each.estimator for each in step.calibrated_classifiers_]
    if kind(step) in ("VotingClassifier", "StackingClassifier", "OneVsRestClassifier", "OneVsOneClassifier"):
        return list(step.estimators_)
    if kind(step) in ("FrozenEstimator", "FixedThresholdClassifier", "TunedThresholdClassifierCV"):
        return [getattr(step, "estimator_", step.estimator)]
    return []


def booster_of(step: Any) -> tuple[str, Any]:
    """The library and its booster, for XGBoost and LightGBM."""
    library = type(step).__module__.partition(".")[0]
    if library not in ("xgboost", "lightgbm"):
        return "", None
    if kind(step) == "Booster":
        return library, step
    return library, step.get_booster() if library == "xgboost" else step.booster_


def affine(step: Any) -> bool:
    if kind(step) == "ColumnTransformer":
        return all(affine(stage) for _, part, _ in step.transformers_ for stage in stages(part))
    if kind(step) == "FunctionTransformer":
        return step.func is None
    return kind(step) in AFFINE and not getattr(step, "clip", False)


def shape_of(estimator: Any) -> Shape:
    *before, last = stages(estimator)
    if kind(last) in VOTES:
        return "votes"
    if kind(last) in BOOSTED or kind(last) == "Booster":
        return "trees"
    linear = kind(last) in LINEAR or (
        kind(last) == "SVC" and last.kernel == "linear" and len(last.classes_) == 2
    )
    return "linear" if linear and all(map(affine, before)) else "other"


def column_names(estimator: Any) -> list[str] | None:
    library, booster = booster_of(stages(estimator)[0])
    if library == "lightgbm":
        names = booster.feature_name()
        return None if names == [f"Column_{at}" for at in range(len(names))] else names
    names = booster.feature_names if library else getattr(estimator, "feature_names_in_", None)
    return None if names is None else [str(name) for name in names]


def known_categories(estimator: Any, columns: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """The categories that training saw, for those `columns` that reach an encoder unchanged."""
    for step in stages(estimator):
        if kind(step) in ENCODERS and len(step.categories_) == len(columns):
            yield from zip(columns, (each.tolist() for each in step.categories_), strict=True)
        elif kind(step) == "ColumnTransformer":
            for name, part, _ in step.transformers_:
                places = getattr(step, "_transformer_to_input_indices", {}).get(name, ())
                if len(places):  # a part without columns is left unfitted
                    yield from known_categories(part, [columns[at] for at in places])
        elif kind(step) == "HistGradientBoostingClassifier" and step.is_categorical_ is not None:
            yield from known_categories(step._preprocessor, columns)
        elif booster_of(step)[0]:
            yield from boosters_categories(*booster_of(step), columns)
        elif inner := members(step):  # each may have been fitted on other rows
            seen: dict[Any, dict[Any, None]] = {}
            for column, kinds in (found for each in inner for found in known_categories(each, columns)):
                seen.setdefault(column, {}).update(dict.fromkeys(kinds))
            yield from ((column, list(kinds)) for column, kinds in seen.items())
        if kind(step) not in ("SimpleImputer", "str", "NoneType"):
            return


def boosters_categories(library: str, booster: Any, columns: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    if library == "lightgbm":
        # It keeps a list for each category column in order, and marks those columns by listing their codes.
        lists, infos = booster.pandas_categorical or [], booster.dump_model(1)["feature_infos"]
        names = booster.feature_name()
        places = [at for at, name in enumerate(names) if infos.get(name, {}).get("values")]
        if len(places) == len(lists):
            yield from ((columns[at], kinds) for at, kinds in zip(places, lists, strict=True))
    elif "c" in (booster.feature_types or ()) and hasattr(booster, "get_categories"):
        stored = booster.get_categories(export_to_arrow=True)
        for column, (_, kinds) in zip(columns, [] if stored.empty() else stored.to_arrow(), strict=False):
            if kinds is not None:
                yield column, kinds.to_pylist()


def column_count(estimator: Any) -> int | None:
    library, booster = booster_of(stages(estimator)[0])
    if library:
        return booster.num_features() if library == "xgboost" else booster.num_feature()
    return getattr(estimator, "n_features_in_", None)
