"""Membership inference beside ART's shadow-model attack, and the chain on the Location model."""

import numpy as np
import pandas as pd
import torch
from art.attacks.inference.membership_inference import MembershipInferenceBlackBox, ShadowModels
from art.estimators.classification import BlackBoxClassifier
from harness import Table, timed
from joblib.externals.loky import get_reusable_executor
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import epsball

SHADOWS = 16


def fitted(model, x, y, epochs):
    x, y, optimiser = torch.as_tensor(x), torch.as_tensor(y), torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()
    return model.eval()


def train_location(x, y, seed):
    torch.manual_seed(seed)
    return fitted(nn.Sequential(nn.Linear(446, 128), nn.Tanh(), nn.Linear(128, 30)), x, y, 30)


def train_adult(x, y, seed):
    return RandomForestClassifier(random_state=seed).fit(x, y)


def train_mnist(x, y, seed):
    torch.manual_seed(seed)
    layers = [
        nn.Conv2d(1, 8, 4, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(648, 64),
        nn.ReLU(),
        nn.Linear(64, 10),
    ]
    return fitted(nn.Sequential(*layers), x, y, 30)


def location(zoo):
    table = pd.read_csv(zoo.folder / "tables/location.csv.gz", header=None).to_numpy()
    return table[:, 1:].astype(np.float32), table[:, 0] - 1


def adult(zoo):
    table = pd.read_csv(zoo.folder / "tables/adult.csv", header=None)
    return pd.get_dummies(table.iloc[:, :-1]).to_numpy(np.float32), table[14].str.contains(">").to_numpy(int)


def mnist(zoo):
    file = np.load(zoo.folder / "data/mnist_train.npz")
    return (file["x"][:4000] / 255).astype(np.float32), file["y"][:4000].astype(int)


CASES = {
    "location": (location, train_location, 1200),
    "adult": (adult, train_adult, 1000),
    "mnist": (mnist, train_mnist, 1000),
}


def split(x, y, size):
    """Members, non-members, and a population from which ART's shadows get as many records as the target."""
    order = np.random.default_rng(0).permutation(len(x))[: 4 * size]
    return [(x[rows], y[rows]) for rows in np.split(order, [size, 2 * size])]


@torch.no_grad()
def probabilities(model, x):
    return (
        model(torch.as_tensor(x)).softmax(1).numpy()
        if isinstance(model, nn.Module)
        else model.predict_proba(x)
    )


class Template:
    """What ART's ShadowModels asks of a model, so that its shadows follow exactly the same recipe."""

    def __init__(self, train, shape):
        self.train, self.input_shape, self.seed = train, shape, 0

    def clone_for_refitting(self):
        self.seed += 1
        clone = Template(self.train, self.input_shape)
        clone.seed = self.seed
        return clone

    def fit(self, x, y):
        self.model = self.train(x, y, self.seed)

    def predict(self, x):
        return probabilities(self.model, x)


def art_scores(target, train, members, others, population, count=SHADOWS):
    """The scores, and the seconds of them that went on training shadows."""
    shape, classes = members[0].shape[1:], int(population[1].max()) + 1
    shadows = ShadowModels(Template(train, shape), count, random_state=0)
    (inside, outside), seconds = timed(lambda: shadows.generate_shadow_dataset(*population))
    victim = BlackBoxClassifier(lambda x: probabilities(target, x), shape, classes)
    attack = MembershipInferenceBlackBox(victim, attack_model_type="rf")
    attack.attack_model.set_params(random_state=0)
    attack.fit(None, inside[1], None, outside[1], inside[2], outside[2])
    scores = [
        attack.infer(None, y, pred=probabilities(target, x), probabilities=True) for x, y in (members, others)
    ]
    return np.concatenate(scores).ravel(), seconds


def found(scores, members):
    """The share of members above the threshold that lets 1% of the others through."""
    others = np.sort(scores[members:])
    return float((scores[:members] > others[-1 - len(others) // 100]).mean())


def cold(work):
    """Timed with no worker processes left over from an earlier row."""
    get_reusable_executor().shutdown()
    return timed(work)


def compare(data, train, size):
    sets = split(*data, size)
    target = train(*sets[0], 999)
    (theirs, training), their_time = timed(lambda: art_scores(target, train, *sets))
    recipe = train if isinstance(target, nn.Module) else None  # an estimator is cloned
    ours, our_time = cold(lambda: epsball.membership(target, *sets, train=recipe, shadows=SHADOWS))
    shares = [found(scores, size) for scores in (ours.scores, theirs, ours.all_scores["regression"])]
    return *(f"{share:.1%}" for share in shares), training, our_time, their_time


def chain(zoo):
    members, others, _ = split(*location(zoo), 1200)
    target = train_location(*members, 999)
    result, seconds = cold(lambda: epsball.chain(target, *others, eps=3, norm="l0", members=members))
    trail = result.trail
    shares = [arm.fooled.rate for arm in trail.arms.values()] + [trail.noise.rate]
    columns = (
        "Fooled",
        "with no filter",
        "through random records",
        "by random changes",
        "Shadow attack's AUC",
        "Loss alone",
    )
    table = Table("The chain on Location, three values changed", *columns, "Queries", "Seconds")
    aucs = (f"{trail.attacks[name].auc:.3f}" for name in ("synthesised", "loss"))
    table.row(*(f"{share:.1%}" for share in shares), *aucs, f"{result.cost.forward:,}", seconds)


def run(zoo, only):
    # Imports are left out on both sides: ART's are at the top, and epsball's and torch's are made here.
    torch.optim.Adam([torch.zeros(1)]), epsball.membership, epsball.chain
    columns = (
        "Found",
        "by ART",
        "with no shadows",
        "ART's seconds on shadows",
        "Seconds",
        "ART's",
        "Speed-up",
    )
    table = Table(f"Members found at 1% false positives, {SHADOWS} shadows", "Data", "Members", *columns)
    for name, (read, train, size) in CASES.items():
        if only in name:
            cells = compare(read(zoo), train, size)
            table.row(name, size, *cells, ratio=cells[-1] / cells[-2])
    table.close()
    if only in "chain":
        chain(zoo)
