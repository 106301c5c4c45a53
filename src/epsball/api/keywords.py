"""Refusing a keyword that a job does not know."""

from collections.abc import Collection, Iterable

from epsball.core.errors import InputError


def check_keywords(job: str, given: Iterable[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(
                f"{job} has no option {key!r}. Beside its named arguments, it has {', '.join(sorted(known))}."
            )
