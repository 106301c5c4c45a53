"""Can an attack pass for normal traffic, if only what its sender controls may change?

    python examples/intrusion_detector.py network_flows.csv.gz

The data is NSL-KDD (Tavallaee, Bagheri, Lu and Ghorbani), with a header and the label in `class`.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import epsball

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data")
parser.add_argument("--limit", type=int, default=200, help="how many attack flows to disguise")
parser.add_argument("--out", default="intrusion-report")
arguments = parser.parse_args()

flows = pd.read_csv(arguments.data)
flows["class"] = flows["class"].where(flows["class"] == "normal", "attack")
train, test = train_test_split(flows, test_size=0.3, stratify=flows["class"], random_state=0)
encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
detector = make_pipeline(
    make_column_transformer((encoder, ["protocol_type", "service", "flag"]), remainder="passthrough"),
    HistGradientBoostingClassifier(random_state=0),
).fit(train.drop(columns="class"), train["class"])

# The constraints are the whole threat model, so there is no radius.
sender = Path(__file__).with_name("sender.toml")
result = epsball.audit(
    detector, test, label="class", only="attack", constraints=sender, norm="l1", limit=arguments.limit
)
print(result)
print("Report:", result.save(arguments.out))
