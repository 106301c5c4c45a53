"""The audits of a model that gives only scores, or only labels."""

from epsball.core.options import Options
from epsball.core.protocols import Access
from epsball.engine.searching.search import Search
from epsball.scheduler.blackbox.labels import LabelAudit
from epsball.scheduler.blackbox.scores import ScoreAudit


def plan(access: Access, options: Options, effort: str) -> Search:
    return (LabelAudit if access == "labels" else ScoreAudit)(options.eps is not None, effort)
