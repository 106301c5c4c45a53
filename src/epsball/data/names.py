"""From names, of labels or of folders, to the model's class numbers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.result import Finding
from epsball.models.wording import some

SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
MEND = "Name the folders by class number, or list the model's classes in order with --classes."


def _plain(name: str) -> str:
    """A hyphen counts as a space only between words: -1 is not 1, and nor is the grade B- a B."""
    return " ".join(re.sub(r"_|\b-\b", " ", unicodedata.normalize("NFKC", name)).casefold().split())


@lru_cache(maxsize=4)
def _tables(classes: Sequence[str], ids: Sequence[str]) -> tuple[dict[str, set[int]], ...]:
    """Class numbers by exact name, by plain name, and by each synonym in "tench, Tinca tinca"."""
    exact, plain, synonyms = tables = tuple(defaultdict[str, set[int]](set) for _ in range(3))
    for number, name in (*enumerate(classes), *enumerate(ids)):
        exact[name].add(number)
        plain[_plain(name)].add(number)
        for synonym in name.split(","):
            synonyms[_plain(synonym)].add(number)
    return tables


def class_number(name: str, card: Card) -> int | None:
    """The model's class of that name or id, if it has one."""
    exact, plain, synonyms = _tables(tuple(card.classes or ()), tuple(card.class_ids or ()))
    wordnet = re.match(r"n\d{8}", name)  # as in n01440764_tench
    found = (
        exact.get(wordnet[0] if wordnet else name) or plain.get(_plain(name)) or synonyms.get(_plain(name))
    )
    if found and len(found) > 1:
        raise InputError(
            f"{name!r} fits several of the model's classes ({some(sorted(found))}). Use the class's number, "
            "its WordNet id or its full name."
        )
    return min(found) if found else None


def numbers_for(names: Sequence[str], card: Card) -> list[int | None]:
    """Each name's class: by the model's names, or else read as a number."""
    found = [class_number(name, card) for name in names]
    # Where the model's own names are numbers, "3" is a name, and must not be read as the fourth class.
    if all(name.removeprefix("-").isdecimal() for name in card.classes or ("",)):
        return found
    return [int(name) if name.isdecimal() else number for name, number in zip(names, found, strict=True)]


def check_distinct(names: Sequence[str]) -> None:
    """Before names are numbered by their order: a second spelling of one would shift all that follow it."""
    seen: dict[str, str] = {}
    for name in names:
        # The letters a and A may well be two classes.
        key = name if len(name) == 1 else unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (first := seen.setdefault(key, name)) != name:
            raise InputError(
                f"The labels {first!r} and {name!r} may be one class or two. Spell them alike, or list the "
                "model's classes in order with --classes."
            )


def folder_classes(names: list[str], empty: list[str], card: Card) -> tuple[list[int], Finding | None]:
    """The class of each folder in sorted `names`, with a finding where only their order could decide."""
    found = numbers_for(names, card)
    unknown = [name for name, number in zip(names, found, strict=True) if number is None]
    if not unknown:
        return [number for number in found if number is not None], None
    if all(name.lower() in SPLITS for name in names):
        raise InputError(f"The folders {some(names)} are splits, not classes. Give one of them as DATA.")
    out_of_order = any(number not in (None, place) for place, number in enumerate(found))
    if out_of_order or (card.classes and len(card.classes) != len(names)):
        known = f"the model's {len(card.classes):,} classes ({some(card.classes, 3)})" if card.classes else ""
        mend = MEND if len(names) > 1 else f"If {names[0]} holds the class folders, give it as DATA. {MEND}"
        raise InputError(
            f"The folders {some(unknown)} match no class number{known and ' and none of ' + known}. {mend}"
        )
    if len(names) == 1:
        raise InputError(
            f"There is one folder, {names[0]}, and nothing says which class it is. {MEND} "
            "If it holds the class folders, or images without labels, give that folder itself."
        )
    if empty and not card.classes:
        raise InputError(
            f"The folders {some(empty)} hold no images, so it is unclear whether they count as classes. "
            "Remove them, or list the model's classes in order with --classes."
        )
    order = some(f"{name} = {place}" for place, name in enumerate(names))
    text = f"The folders' names are not known to the model, so they were numbered in sorted order: {order}."
    return list(range(len(names))), Finding(
        "folder-order", f"{text} Use --classes if its order differs.", warning=bool(card.classes)
    )
