"""Can a spammer get past a random forest by only adding words?

    python examples/spam_filter.py spambase.csv

The data is Spambase (Hopkins, Reeber, Forman and Suermondt), with a header and the label last.
"""

import argparse

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import epsball

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data")
parser.add_argument("--limit", type=int, default=100, help="how many spam messages to attack")
parser.add_argument("--out", default="spam-report")
arguments = parser.parse_args()

mail = pd.read_csv(arguments.data)
label = mail.columns[-1]
train, test = train_test_split(mail, test_size=0.3, stratify=mail[label], random_state=0)
forest = RandomForestClassifier(random_state=0).fit(train.drop(columns=label), train[label])

# The message must still make its pitch, so no word may go. Each column is a percentage of all its words.
adding_words = {"changeable": "word_freq_*", "rising": "word_freq_*", "max_change": {"word_freq_*": 2}}

# Spam that should pass, and not the reverse; L0 counts how many different words are added.
result = epsball.audit(
    forest, test, label=label, only=1, constraints=adding_words, norm="l0", eps=5, limit=arguments.limit
)
print(result)
print("Report:", result.save(arguments.out))
