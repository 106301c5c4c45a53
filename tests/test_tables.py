"""Tables: as people save them, within their constraints, and into the report."""

import gzip
import json
import runpy
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
import skops.io
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from table_cases import assert_valid, loans, pipeline

import epsball
from epsball.cli.app import main
from epsball.core.model import Card
from epsball.data import open_data
from epsball.engine.closing.verify_records import measure_records
from epsball.models.frames import reading

X, Y = loans()
DATA = X.assign(verdict=Y)
MODEL = pipeline(LogisticRegression(), X, Y)
CLEAN = DATA[:40].to_csv(index=False, lineterminator="\n")
HEADER, _, BODY = CLEAN.partition("\n")


def opened(data, **options):
    return open_data(data, card=Card("model"), **options)


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "title": "Loans of 2024,,,,,\n\n" + CLEAN,
    "empty rows": f"{HEADER}\n\n,,,,,\n{BODY}\n,,,,,\n",
    "question marks": CLEAN.replace(",,", ",?,"),
    "no header": BODY,
    "pandas' index": DATA[:40].to_csv(),
    "numbers for names": CLEAN.replace(HEADER, "400,402,404,406,region,class"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_reads_as_a_clean_one(text, tmp_path):
    (tmp_path / "data.csv").write_bytes(text.encode())
    read, clean = opened(tmp_path / "data.csv", label="last"), opened(DATA[:40], label="verdict")
    np.testing.assert_array_equal(read.records.cells, clean.records.cells)
    assert torch.equal(next(read.batches()).y, next(clean.batches()).y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,2,3,4,5,6,7\n", "Line 42 .* has 7 cells"),
        (CLEAN + '"1,234.5",30,0.5,1,east,fine\n', "line 42 has '1,234.5'"),
        (CLEAN + "1,30,0.5,1,east,\n", "Line 42 has no label"),
        (CLEAN.replace("age", "amount"), "amount more than once"),
        (CLEAN + "1,30,0.5,1,east,Fine.\n", "'Fine.' and 'fine' may be one class or two"),
        (CLEAN + "1_0,30,0.5,1,east,fine\n", "line 42 has '1_0'"),
        ("#DIV/0!,30,0.5,1,east,fine\n" + BODY, "line 1 has '#DIV/0!'"),
        ("about 1,30,0.5,1,east,fine\n" + BODY, "line 1 has 'about 1'"),
        (HEADER, "no rows"),
        ("", "is empty"),
    ],
)
def test_a_broken_table_gets_a_message_that_names_the_cause(text, message, tmp_path):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(epsball.InputError, match=message):
        opened(tmp_path / "data.csv", label="last")


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y %H:%M", "%d %b %Y"])
def test_dates_in_a_file_are_held_fixed(form, tmp_path):
    x = X[:40].assign(since=pd.date_range("2020-01-01", periods=40))
    x.to_csv(tmp_path / "data.csv", index=False, date_format=form)
    columns = opened(tmp_path / "data.csv").records.table.columns
    assert [each.name for each in columns if each.rule == "fixed"] == ["since"]


def test_an_empty_column_keeps_its_place_where_places_are_names(tmp_path):
    (tmp_path / "data.csv").write_text("1,,5,\n2,,6,\n3,,7,\n")
    assert opened(tmp_path / "data.csv").records.frame[2].tolist() == [5, 6, 7]


def test_a_label_is_matched_whatever_its_case_but_not_whatever_its_sign():
    def labels(model, x, y):
        model = epsball.load_model(model)
        return next(open_data(x, y, card=model.card, model=model).batches()).y.tolist()

    assert labels(MODEL, X, [Y[0].upper(), *Y[1:]]) == labels(MODEL, X, Y)
    x, y = X[["age"]], 1 + (Y == "fraud")
    assert labels(LogisticRegression().fit(x, y), x, [-1, *y[1:]])[0] == 2  # a class that training never saw


def test_an_accent_or_a_space_is_read_however_it_is_encoded(tmp_path):
    x, y = pd.DataFrame({"city": ["Lima", "São Paulo"] * 2}), ["no", "sí"] * 2
    model = epsball.load_model(make_pipeline(OneHotEncoder(), LogisticRegression()).fit(x, y))
    path = tmp_path / "data.csv"
    path.write_text("n,city,y\n1,São Paulo,sí\n2,Sa\u0303o\xa0Paulo,si\u0301\n3,Lima,no\n", "utf-8")
    batch = next(open_data(path, label="y", card=model.card, model=model).batches())
    assert batch.x[:, 0].tolist() == batch.y.tolist() == [1, 1, 0]
    assert next(opened(path, label="y").batches()).y.tolist() == [1, 1, 0]


def test_a_wide_table_reaches_a_function_in_its_own_order_and_types():
    x, seen = pd.concat([X[:40].add_suffix(f"_{copy}") for copy in range(12)], axis=1), []

    def predict(frame):
        seen.append(frame)
        return np.zeros(len(frame), int)

    source = opened(x)
    reading(epsball.load_model(predict), source)(next(source.batches()).x)
    pd.testing.assert_frame_equal(seen[0], x)


@pytest.mark.parametrize(
    "wrap",
    [lambda model: CalibratedClassifierCV(model, cv=2), lambda model: VotingClassifier([("a", model)])],
)
def test_categories_are_known_through_a_wrapper(wrap, tmp_path):
    x, y = pd.DataFrame({"zip": ["01234", "10001"] * 4}), [0, 1] * 4
    model = wrap(make_pipeline(OneHotEncoder(), LogisticRegression())).fit(x, y)
    x.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    model = epsball.load_model(model)
    source = open_data(tmp_path / "data.csv", label="y", card=model.card, model=model)
    assert source.records.table.columns[0].categories == ["01234", "10001"]


def test_decimals_are_numbers_and_lists_are_refused():
    x = pd.DataFrame({"price": [Decimal("1.25"), None, Decimal("3.5")]})
    for data in (x, pyarrow.table(x), pyarrow.table(x).to_pandas(types_mapper=pd.ArrowDtype)):
        np.testing.assert_equal(opened(data).records.cells[:, 0], [1.25, np.nan, 3.5])
    with pytest.raises(epsball.InputError, match="'tags' holds lists"):
        opened(x.assign(tags=[["a"], [], ["b"]]))


def test_an_empty_constraints_file_is_refused(tmp_path):
    (tmp_path / "rules.toml").touch()
    with pytest.raises(epsball.InputError, match="is empty"):
        opened(X, constraints=tmp_path / "rules.toml")


def test_one_hot_groups_are_found_side_by_side_and_behind_other_flags():
    draw = np.random.default_rng(0).integers
    groups = [np.eye(size, dtype=int)[draw(size, size=200)] for size in (5, 3, 4)]
    x = np.hstack([groups[0][:, 1:], groups[1], groups[2], draw(2, size=(200, 2))])
    found = opened(x, constraints={}).records.table.one_hot
    assert [each.columns for each in found] == [[4, 5, 6], [7, 8, 9, 10]]


def test_an_archive_that_expands_without_end_is_refused(tmp_path):
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(b"0" * 2**25))
    with pytest.raises(epsball.InputError, match="Save a sample"):
        opened(tmp_path / "data.csv.gz")


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"fixed": ["agee"]}, "Did you mean 'age'"),
        ({"frozen": ["age"]}, "no constraint frozen"),
        ({"rising": ["region"]}, "no order"),
        ({"bounds": {"age": [70, 18]}}, r"\[low, high\]"),
        ({"fixed": "*"}, "every column fixed"),
        ({"one_hot": [["age", "visits"]]}, "not one-hot"),
    ],
)
def test_a_mistaken_constraint_is_refused(constraints, message):
    with pytest.raises(epsball.InputError, match=message):
        epsball.audit(MODEL, X, Y, constraints=constraints)


@pytest.mark.parametrize("access", ["scores", "labels"])
@pytest.mark.parametrize("eps", [None, 1.2])
def test_constraints_hold_for_every_query(access, eps):
    seen = []

    def model(frame):
        seen.append(frame)
        return MODEL.predict_proba(frame)

    constraints = {
        "ignore": ["id"],
        "fixed": ["score"],
        "rising": ["age"],
        "falling": ["visits"],
        "bounds": {"age": [0, 65]},
        "max_change": {"amount": 700},
    }
    x = X.assign(id=[f"loan {row}" for row in X.index])
    at = int(np.flatnonzero((Y == "fraud") & (X.age < 50) & (X.visits > 1))[0])
    result = epsball.audit(
        model, x, Y, constraints=constraints, rows=[at], access=access, eps=eps, norm="l2", queries=400
    )
    asked, row = pd.concat(seen), X.iloc[at]
    assert result.fooled.all()
    assert result.x.id.tolist() == [f"loan {at}"]
    assert list(asked) == list(X)
    assert len(asked) == result.queries.sum() <= 400
    assert_valid(asked, X)
    np.testing.assert_array_equal(asked.score, row.score)
    assert asked.age.between(row.age, 65).all()
    assert (asked.visits <= row.visits).all()
    assert ((asked.amount - row.amount).abs() <= 700 + 1e-9).all()


@pytest.mark.parametrize("norm", ["linf", "l2", "l1", "l0"])
def test_a_torch_module_keeps_one_hot_groups_valid_and_uses_them(norm):
    x = pd.get_dummies(X[["amount", "region"]], dtype=int)
    model = torch.nn.Linear(4, 2).requires_grad_(False)
    model.weight.copy_(torch.tensor([[0.0] * 4, [1e-5, 0, 0, 4]]))
    model.bias.copy_(torch.tensor([0, -2]))
    result = epsball.audit(model, x, norm=norm, rows=":8", effort="quick")
    assert (result.x.filter(like="region").sum(axis=1) == 1).all()
    assert (result.x.region_west != x.region_west[:8]).all()
    np.testing.assert_allclose(result.distance, 1, rtol=1e-3)


@pytest.mark.parametrize(
    ("column", "value"), [(0, 1e6), (1, 30.5), (1, 18), (2, 0.5), (3, np.nan), (4, 3), (4, 0.5)]
)
def test_the_final_check_rejects_an_invalid_record(column, value):
    records = opened(X, constraints={"rising": ["age"]}).records
    before = torch.from_numpy(records.cells[:1])
    after = before.clone()
    assert measure_records(records.table, 2, None, before, after)[1].all()
    after[0, column] = value
    assert not measure_records(records.table, 2, None, before, after)[1].any()


def command(*words):
    with pytest.raises(SystemExit) as ended:
        main(map(str, words))
    return ended.value.code


def test_from_files_to_a_gate_on_recall_and_back(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    skops.io.dump(MODEL, "model.skops")
    DATA.to_csv("data.csv", index=False)
    Path("rules.toml").write_text('changeable = ["amount", "age"]\n[max_change]\namount = 900\nage = 3\n')
    words = "audit model.skops data.csv --label verdict --only fraud --constraints rules.toml --out out"
    assert command(*words.split(), "--fail-under", "0.9") == 1
    assert "recall of class fraud falls" in capsys.readouterr().out

    summary, examples = json.loads(Path("out/results.json").read_text()), pd.read_csv("out/examples.csv")
    frauds = DATA[Y == "fraud"].reset_index(drop=True)
    assert list(examples) == list(DATA)
    assert summary["clean_accuracy"] == (MODEL.predict(frauds) == "fraud").mean()
    assert 0 < summary["robust_accuracy"] == (MODEL.predict(examples) == "fraud").mean() < 0.9
    pd.testing.assert_frame_equal(epsball.load("out").x, examples)
    changes = pd.read_csv("out/changes.csv")
    assert len(changes) == (examples[["amount", "age"]] != frauds[["amount", "age"]]).sum().sum()
    for at, _, column, before, after in changes.itertuples(index=False):
        assert (frauds[column][at], examples[column][at]) == (before, after)
    assert {each["name"]: each["examples"] for each in summary["columns_used"]} == dict(
        changes.column.value_counts()
    )

    assert command("verify", "out", "model.skops", "data.csv") == 0
    Path("out/examples.csv").write_text(frauds.to_csv(index=False))
    assert command("verify", "out", "model.skops", "data.csv") == 1
    assert "examples.csv is not as it was saved" in capsys.readouterr().out


def test_parquet_gives_the_result_of_the_frame(tmp_path):
    DATA.to_parquet(tmp_path / "data.parquet")
    results = [
        epsball.audit(MODEL, data, label="verdict", limit=10) for data in (tmp_path / "data.parquet", DATA)
    ]
    pd.testing.assert_frame_equal(*(each.x for each in results))


def test_categories_are_spelt_as_training_saw_them(tmp_path):
    (tmp_path / "data.csv").write_text(
        DATA.replace({"region": {"east": "None"}}).to_csv(index=False).replace(",", ", ")
    )
    x = X.assign(region=" " + X.region.replace("east", "None"))
    model = pipeline(LogisticRegression(), x, Y)
    result = epsball.audit(model, tmp_path / "data.csv", label="verdict", norm="l0")
    assert result.clean_accuracy == model.score(x, Y)
    assert set(result.x.region) == set(x.region)


def test_a_category_that_the_model_does_not_know_is_named():
    source = opened(X.replace({"region": {"east": "East"}}), model=epsball.load_model(MODEL))
    assert "'East' in region" in source.findings[0].text


def test_names_stay_text(tmp_path):
    names = ["<script>alert(1)</script>", "=SUM(A1)", "[bold]x[/bold]", r"$\frac{1}$"]
    x = X.drop(columns="region").fillna(0).set_axis(names, axis=1)
    y = Y.map({"fine": "@fine", "fraud": "<b>fraud"})
    model = LogisticRegression(solver="newton-cholesky").fit(x, y)
    result = epsball.audit(model, x.assign(y=y), label="y", norm="l2", only="<b>fraud", limit=8)
    page = result.save(tmp_path).read_text()
    assert "<script" not in page
    assert "<b>fraud" not in page
    assert all(name in page for name in ["&lt;script&gt;", *names[1:]])
    assert "'=SUM(A1)" in (tmp_path / "examples.csv").read_text()
    assert ",=" not in (tmp_path / "changes.csv").read_text()
    again = epsball.audit(model, tmp_path / "examples.csv", label="y", only="<b>fraud")
    assert again.clean_accuracy == 0


def test_only_picks_one_class_of_any_data():
    model, x = torch.nn.Linear(5, 3), torch.full((30, 5), 0.5)
    result = epsball.audit(model, x, torch.arange(30) % 3, only=2, limit=4, eps=0.01, effort="quick")
    assert result.samples.label.tolist() == (result.samples.row % 3).tolist() == [2] * 4
    with pytest.raises(epsball.InputError, match="The labels are fine, fraud"):
        epsball.audit(MODEL, X, Y, only="spam")


def example(name, data, tmp_path, monkeypatch):
    """The rows that the script attacked, before and after."""
    data.to_csv(tmp_path / "data.csv", index=False)
    monkeypatch.setattr(
        sys, "argv", [name, str(tmp_path / "data.csv"), "--limit", "5", "--out", str(tmp_path / "out")]
    )
    result = runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))["result"]
    assert (result.fooled & result.attacked).any()
    return result.records.frame.reset_index(drop=True), pd.read_csv(tmp_path / "out/examples.csv")


def test_the_spam_example_only_adds_words(tmp_path, monkeypatch):
    names = ["word_freq_free", "word_freq_meeting", "char_freq_!"]
    mail = pd.DataFrame(np.random.default_rng(0).exponential(size=(150, 3)).round(2), columns=names)
    mail["spam"] = (mail.word_freq_free > mail.word_freq_meeting).astype(int)
    before, after = example("spam_filter.py", mail, tmp_path, monkeypatch)
    assert (after >= before).all().all()
    assert after["char_freq_!"].equals(before["char_freq_!"])


def test_the_intrusion_example_changes_only_what_a_sender_controls(tmp_path, monkeypatch):
    names = ["duration", "src_bytes", "dst_bytes", "count", "srv_count"]
    flows = pd.DataFrame(np.random.default_rng(0).integers(1, 500, (150, 5)), columns=names)
    flows = flows.assign(protocol_type="tcp", service="http", flag="SF")
    flows["class"] = np.where(flows["count"] > flows.src_bytes, "neptune", "normal")
    before, after = example("intrusion_detector.py", flows, tmp_path, monkeypatch)
    assert after.dst_bytes.equals(before.dst_bytes)
    assert (after.src_bytes >= before.src_bytes).all()
    assert after["count"].between(1, before["count"]).all()


def test_every_type_of_column_comes_back_as_it_was(tmp_path):
    x = X.astype({"amount": "float32", "age": "uint8", "visits": "Int64", "region": "category"})
    x = x.assign(member=X.visits > 2, since=pd.date_range("2020-01-01", periods=len(X)), note=None)
    x.index = x.index.map("loan {}".format)
    x.loc["loan 1", "visits"] = pd.NA

    def model(frame):
        assert frame.dtypes.drop(["since", "note"]).equals(x.dtypes.drop(["since", "note"]))
        risk = frame.amount / 1500 - frame.age / 15 + frame.member + (frame.region == "west") - 1
        return np.stack([0 * risk, risk], 1)

    result = epsball.audit(model, x, norm="l2", rows=":6", queries=300)
    assert result.fooled.all()
    assert (model(result.x).argmax(1) != model(x[:6]).argmax(1)).all()
    assert result.x.dtypes.equals(x.dtypes)
    assert result.x.isna().equals(x[:6].isna())
    result.save(tmp_path)
    assert epsball.verify(tmp_path, model, x).ok
