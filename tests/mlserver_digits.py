"""Run by MLServer's own Python: trains two models of digits, and lays them out for it in a folder."""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

RUNTIME = """
from mlserver_sklearn import SKLearnModel

class Counting(SKLearnModel):
    async def predict(self, payload):
        with open(f"{self.name}.rows", "a") as log:
            print(payload.inputs[0].shape[0], file=log)
        return await super().predict(payload)
"""

folder = Path(sys.argv[1])
x, y = load_digits(return_X_y=True)
x = (x / 16).astype(np.float32)
scores = LogisticRegression(max_iter=300).fit(x[12:], y[12:])
labels = RidgeClassifier().fit(x[12:], np.array(NAMES)[y[12:]])  # has no predict_proba, and answers in words
np.savez(folder / "digits.npz", x=x[:12].reshape(-1, 1, 8, 8), y=y[:12])
declared = {"inputs": [{"name": "pixels", "datatype": "FP32", "shape": [-1, 64]}]}
for name, model, metadata in (("scores", scores, {}), ("labels", labels, declared)):
    home = folder / name
    home.mkdir()
    joblib.dump(model, home / "model.joblib")
    order = np.arange(10) if model is scores else [list(model.classes_).index(each) for each in NAMES]
    np.savez(folder / f"{name}.npz", weight=model.coef_[order], bias=model.intercept_[order])
    (home / "counting.py").write_text(RUNTIME)
    settings = {"name": name, "implementation": "counting.Counting", "parameters": {"uri": "model.joblib"}}
    (home / "model-settings.json").write_text(json.dumps(settings | metadata))
