"""Which search an audit runs, by what the model gives and what was asked."""

from epsball.core.options import Options
from epsball.core.protocols import Access
from epsball.engine.search import Search
from epsball.scheduler.race import Race

EFFORTS = ("quick", "standard", "thorough")


def plan(access: Access, options: Options, effort: str) -> Search:
    return Race(EFFORTS.index(effort))
