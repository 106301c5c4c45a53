"""An outsider's transfer rate: recipes at equal queries, and ready substitutes beside torchattacks."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from harness import Table, timed
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import epsball
from epsball.data import open_data
from epsball.engine.opening.intake import blocks
from epsball.substitutes.networks import Columns, Standardise, default_network

SEEDS, QUERIES = 150, 1200
SUBSTITUTE = "timm:resnet18.a1_in1k"
TARGETS = ("timm:resnet50.a1_in1k", "hf:google/vit-base-patch16-224")


class Case(NamedTuple):
    model: Any
    labels: Any  # the same, as a function from an array to class numbers
    pool: Any  # the outsider's rows; the first few are its seeds
    x: Any
    y: Any
    eps: float


def image_case(zoo, name, count, eps):
    model = zoo.model(name).requires_grad_(False)
    x, y = zoo.inputs(name, QUERIES + count)
    labels = lambda rows: model(torch.as_tensor(rows)).argmax(1).numpy()  # noqa: E731
    return Case(model, labels, x[:QUERIES], x[QUERIES:], y[QUERIES:], eps)


def forest_case(zoo):
    table = pd.read_csv(zoo.folder / "tables/spambase.csv").sample(frac=1, random_state=0)
    x, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    forest = RandomForestClassifier(100, random_state=0).fit(x[:2400], y[:2400])
    labels = lambda rows: forest.predict(pd.DataFrame(rows, columns=x.columns))  # noqa: E731
    return Case(forest, labels, x[2400:3600], x[3600:], y[3600:], 0.02)


def knockoff_nets(case, seed, queries=QUERIES, epochs=30):
    """ART's extraction, into epsball's default network."""
    from art.attacks.extraction import KnockoffNets
    from art.estimators.classification import BlackBoxClassifier, PyTorchClassifier

    pool = np.array(case.pool, np.float32)
    shape, classes, rows = pool.shape[1:], int(case.y.max()) + 1, torch.from_numpy(pool)
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    front = Standardise(rows) if len(shape) > 1 else Columns(rows, [0] * shape[0], spikes=True)
    network = nn.Sequential(front, default_network(tuple(front(rows[:1]).shape[1:]), classes))
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    thief = PyTorchClassifier(network, nn.CrossEntropyLoss(), shape, classes, optimiser, device_type="cpu")
    victim = BlackBoxClassifier(lambda x: np.eye(classes)[case.labels(x)], shape, classes)
    KnockoffNets(victim, 64, 256, epochs, queries, verbose=False).extract(pool, thieved_classifier=thief)
    return network.eval()


def recipes(name, case, seed):
    table = Table(
        f"{name} at L∞ {case.eps:.3g}, labels only, seed {seed}",
        *("Recipe", "Outsider's rows", "Queries", "Agreement", "Transfer rate", "Noise", "Seconds"),
    )

    def row(recipe, rows, queries, work):
        result, seconds = timed(work)
        agreement = result.evidence.makers[0].agreement.rate
        shares = (f"{share:.1%}" for share in (agreement, result.transfer_rate, result.noise_rate))
        table.row(recipe + " (a wave)" * result.evidence.wave, rows, queries, *shares, f"{seconds:.1f}")

    def transfer(**held):
        return epsball.transfer(case.model, case.x, case.y, eps=case.eps, access="labels", seed=seed, **held)

    seeds, few = case.pool[:SEEDS], f"{SEEDS} seeds"
    row("default", few, QUERIES, lambda: transfer(seeds=seeds, queries=QUERIES))
    for queries in (QUERIES, 4 * QUERIES):
        row("2017", few, queries, lambda q=queries: transfer(seeds=seeds, queries=q, recipe="papernot"))
    many = f"a pool of {QUERIES:,}"
    row("default", many, QUERIES, lambda: transfer(pool=case.pool, queries=QUERIES))
    row("ART's KnockoffNets", many, QUERIES, lambda: transfer(substitutes=knockoff_nets(case, seed)))


def photos(zoo):
    """Every method's examples go to both targets, as 8-bit images."""
    import torchattacks

    substitute, targets = epsball.load_model(SUBSTITUTE), [epsball.load_model(name) for name in TARGETS]
    batch = next(blocks(open_data(zoo.folder / "data/photos", card=substitute.card)))
    x, y, network = batch.x / 255, batch.y, substitute.module.eval().requires_grad_(False)

    @torch.no_grad()
    def right(model, images):
        return torch.cat([model(part).argmax(1) for part in images.split(4)]) == y

    def peer(kind):
        torch.manual_seed(0)
        attack = kind(network, eps=8 / 255)
        return torch.cat(list(map(attack, x.split(4), y.split(4), strict=True))).mul(255).round() / 255

    def own():
        # A target that is never wrong leaves no input out, and keeps the real ones out of the time.
        clean = {image.numpy().tobytes(): int(label) for image, label in zip(x, y, strict=True)}
        oracle = lambda rows: torch.tensor([clean.get(each.numpy().tobytes(), 0) for each in rows])  # noqa: E731
        return epsball.transfer(oracle, batch.x, y, eps=8 / 255, substitutes=substitute, queries=0).x / 255

    before = [right(each, x) for each in targets]
    table = Table(f"Examples made on {SUBSTITUTE} at L∞ 8/255", "Method", *TARGETS, "Seconds")
    methods = {"MI-FGSM": lambda: peer(torchattacks.MIFGSM), "DI-FGSM": lambda: peer(torchattacks.DIFGSM)}
    for name, make in ({"epsball": own} | methods).items():
        examples, seconds = timed(make)
        fooled = [~right(each, examples)[was] for each, was in zip(targets, before, strict=True)]
        table.row(name, *(f"{int(each.sum())} of {len(each)}" for each in fooled), f"{seconds:.1f}")


def run(zoo, only):
    cases = {
        "mnist_plain": lambda: image_case(zoo, "mnist_plain", 1000, 0.3),
        "cifar_plain": lambda: image_case(zoo, "cifar_plain", 300, 8 / 255),
        "spambase forest": lambda: forest_case(zoo),
    }
    for name, make in cases.items():
        if only in name:
            case = make()
            for seed in range(3 if "forest" in name else 1):  # there the gaps are small
                recipes(name, case, seed)
    if only in "photos":
        photos(zoo)
