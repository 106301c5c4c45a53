"""What an outsider achieved, in plain words."""

from dataclasses import replace

from epsball.core.result import Outcome
from epsball.report.parts.phrases import Tile, counted, interval, percent
from epsball.report.search import threat, words
from epsball.substitutes.evidence import Evidence, Share

RECIPES = {
    "boundary": "It asked about the rows that the copy was least sure of, real or made up.",
    "papernot": "It followed the 2017 recipe of Jacobian-based dataset augmentation.",
    "knockoff": "It asked about rows drawn at random.",
}


def rate(share: Share) -> str:
    return percent(share.rate) if share.total else "–"


def share_tiles(shares: dict[str, Share]) -> list[Tile]:
    return [
        Tile(name, rate(each), interval(each.hits, each.total)) for name, each in shares.items() if each.total
    ]


def tally(share: Share) -> str:
    doubt = interval(share.hits, share.total)
    return f"{share.hits:,} of {counted(share.total, 'input')} ({rate(share)}; {doubt})"


def queries(count: int) -> str:
    return f"{count:,} {'query' if count == 1 else 'queries'}"


def holdings(evidence: Evidence, access: str) -> str:
    """What the outsider had, and what it could ask."""
    nouns = {"seeds": "seed input", "pool": "unlabelled input", "labelled": "labelled input"}
    had = [counted(count, nouns[name]) for name, count in evidence.held.items() if count]
    had += [each.name for each in evidence.makers[: evidence.ready]]
    said = f"The outsider had {', '.join(had) or 'a copy'}, and never saw the model's weights."
    if not evidence.training_queries:
        return f"{said} It spent no queries on training."
    answer = "the predicted class alone" if access == "labels" else "the scores"
    return f"{said} It read {answer} for {queries(evidence.training_queries)}. {RECIPES[evidence.recipe]}"


def copy_quality(evidence: Evidence) -> list[str]:
    if not (evidence.curve and evidence.curve[-1].agreement.total):
        return []
    return [f"The copy gives the model's class for {tally(evidence.curve[-1].agreement)}, all new to it."]


def headline(outcome: Outcome, evidence: Evidence) -> str:
    share = evidence.makers[-1].fools[-1]
    if not share.total:
        return words.headline(outcome)
    effect = "made the model give the target class on" if outcome.setup.targeted else "fooled the model on"
    cost = f", after {queries(evidence.training_queries)}" if evidence.training_queries else ""
    within = threat.radius(outcome.setup)
    return f"Within {within}, an outsider {effect} {rate(share)} of the inputs attacked{cost}."


def explanation(outcome: Outcome, evidence: Evidence) -> list[str]:
    said, share = (
        [holdings(evidence, outcome.setup.access), *copy_quality(evidence)],
        evidence.makers[-1].fools[-1],
    )
    if evidence.wave:
        said.append(
            "In trials on its own rows, one pattern of fine stripes did better than the copy's examples, "
            "so that pattern was added to every input."
        )
    if share.total:
        said.append(f"The model saw each example once, and the examples worked on {tally(share)}.")
        said.append(
            f"Random changes of the same size worked on {tally(evidence.noise)}."
            if evidence.noise.total
            else "The budget left no queries for trying random changes of the same size."
        )
    if outcome.setup.labelled:
        said.append(
            f"Unchanged, the model is right on {tally(Share(int(outcome.right.sum()), outcome.inputs))}."
        )
    return [*said, *filter(None, [threat.radius_in_effect(outcome.setup)])]


def caveats(outcome: Outcome) -> list[str]:
    """The usual ones, less those about access and method, which one sentence replaces."""
    usual = words.caveats(replace(outcome, setup=replace(outcome.setup, access="gradients", method=None)))
    return [
        *usual,
        "A better substitute may fool more, and someone with the weights far more: an audit tests that.",
    ]
