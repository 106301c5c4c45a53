"""Forests and boosted pipelines on real tables: valid records, and distances beside ART's HopSkipJump."""

import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from art.attacks.evasion import HopSkipJump
from art.estimators.classification import BlackBoxClassifier
from harness import Table, timed
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import epsball

READING = {
    "spambase.csv": {},
    "network_flows.csv.gz": {},
    "adult.csv": {"header": None, "skipinitialspace": True, "na_values": "?"},
}
MODELS = {"forest": RandomForestClassifier, "boosted": HistGradientBoostingClassifier}
INPUTS, COMPARED, QUERIES = 50, 40, 2000


def fitted(frame, kind):
    """The model, and the rows that it did not see. The label is last."""
    train, test = train_test_split(frame, test_size=0.3, random_state=0)
    x, y = train.iloc[:, :-1], train.iloc[:, -1]
    words = [at for at, dtype in enumerate(x.dtypes) if dtype.kind not in "if"]
    model = MODELS[kind](random_state=0)
    if words or kind == "boosted":
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        model = make_pipeline(make_column_transformer((encoder, words), remainder=StandardScaler()), model)
    return model.fit(x, y), test.index.tolist()


def valid(examples, originals, whole):
    """Per row: missing cells as they were, known categories, and numbers of the column's kind and range."""
    good = (examples.isna() == originals.isna()).all(axis=1)
    for name, values in whole.items():
        cells = examples[name]
        if values.dtype.kind in "if":
            fits = cells.between(values.min(), values.max()) & ((cells % 1 == 0) | (values.dtype.kind == "f"))
        else:
            fits = cells.isin(values)
        good &= fits | cells.isna()
    return good


def records(zoo, only):
    table = Table(
        "Tables, read back from examples.csv",
        "Case",
        "Attacked",
        "Valid and fooling",
        "Median L2",
        "Queries an input",
        "Seconds",
    )
    for file, reading in READING.items():
        for kind in (kind for kind in MODELS if only in f"records {file} {kind}"):
            frame = pd.read_csv(zoo.folder / "tables" / file, **reading)
            if "class" in frame:
                frame["class"] = frame["class"].where(frame["class"] == "normal", "attack")
            model, unseen = fitted(frame, kind)
            with tempfile.TemporaryDirectory() as folder:
                data = zoo.folder / "tables" / file
                if "class" in frame:
                    frame.to_csv(data := Path(folder, "flows.csv"), index=False)
                result = epsball.audit(model, data, label="last", norm="l2", rows=unseen[:INPUTS])
                result.save(Path(folder, "out"))
                examples = pd.read_csv(Path(folder, "out/examples.csv"), **reading)
            originals = frame.loc[unseen[:INPUTS]].reset_index(drop=True)
            fooling = model.predict(examples.iloc[:, :-1]) != originals.iloc[:, -1]
            good = (valid(examples, originals, frame) & fooling)[result.attacked]
            queries = round(result.queries[result.attacked].mean())
            table.row(
                f"{file}, {kind}", len(good), good.sum(), result.median_distance, queries, result.cost.seconds
            )


class Spent(Exception):
    pass


def hopskipjump(predict, x, whole, from_data):
    """Each input's closest fooling query among its first QUERIES, since ART has no limit of its own.

    It starts from noise, as by default, or from the nearest row of the other class in the `whole` table.
    """
    found, high, known = [], whole.max(0), predict(whole)
    for row, label in zip(x, predict(x), strict=True):
        state = {"left": QUERIES, "best": np.inf}

        def ask(points, row=row, label=label, state=state):
            allowed = points[: state["left"]]
            if len(allowed):
                classes = predict(allowed)
                sizes = np.linalg.norm(allowed - row, axis=1)[classes != label]
                state.update(left=state["left"] - len(allowed), best=sizes.min(initial=state["best"]))
            if len(allowed) < len(points):
                raise Spent
            return np.eye(2)[classes]

        classifier = BlackBoxClassifier(ask, row.shape, 2, clip_values=(np.zeros_like(high), high))
        others = whole[known != label]
        start = others[np.linalg.norm(others - row, axis=1).argmin()]
        with suppress(Spent):
            attack = HopSkipJump(classifier, batch_size=QUERIES, norm=2, verbose=False)
            attack.generate(row[None], x_adv_init=start[None] if from_data else None)
        found.append(state["best"])
    return np.array(found)


def beside_art(zoo, only):
    columns = "Failed", "Median L2", "Median where ART's noise start works", "Seconds", "Speed-up"
    table = Table(f"Spambase, {QUERIES:,} queries an input", "Attack", *columns)
    frame = pd.read_csv(zoo.folder / "tables/spambase.csv")
    x, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    for kind in (kind for kind in MODELS if only in f"art spambase.csv {kind}"):
        model, unseen = fitted(frame, kind)
        rows = np.array(unseen)[model.predict(x.loc[unseen]) == y[unseen]][:COMPARED]
        audit = partial(epsball.audit, model, x, y, norm="l2", rows=rows)
        ours = {
            access: timed(partial(audit, access=access, queries=QUERIES)) for access in ("scores", "labels")
        }
        ours["scores, with its default limit"] = timed(audit)

        # ART searches in the same units and ranges, and need not keep whole numbers whole.
        unit = np.array([each.unit for each in ours["scores"][0].records.table.columns])
        least = x.min().to_numpy()
        scaled = ((x - least) / unit).to_numpy(np.float32)

        def predict(points, model=model, unit=unit, least=least):
            return model.predict(pd.DataFrame(points * unit + least, columns=x.columns))

        np.random.seed(0)  # noqa: NPY002 (ART draws from the global generator)
        noise, data = (
            timed(partial(hopskipjump, predict, scaled[rows], scaled, start)) for start in (False, True)
        )
        runs = {"ART from noise": noise, "ART from the nearest row": data}
        runs |= {f"epsball from {access}": (result.distance, own) for access, (result, own) in ours.items()}
        for name, (found, seconds) in runs.items():
            medians = (float(np.median(each)) for each in (found, found[np.isfinite(noise[0])]))
            speed = {"ratio": data[1] / seconds} if name.startswith("epsball") else {}
            table.row(
                f"{kind}, {name}", np.isinf(found).sum(), *medians, seconds, *[""][len(speed) :], **speed
            )
    table.close()


def run(zoo, only):
    records(zoo, only or "")
    beside_art(zoo, only or "")
