"""Which search an audit runs, by what the model gives and what was asked."""

from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.protocols import Access
from epsball.core.source import Source
from epsball.engine.searching.search import Search
from epsball.models.estimators import Estimator
from epsball.scheduler import blackbox
from epsball.scheduler.cells import CellAudit
from epsball.scheduler.race import Race
from epsball.scheduler.smallest import Smallest

EFFORTS = ("quick", "standard", "thorough")


def plan(access: Access, options: Options, effort: str, model: Model, source: Source) -> Search:
    search = for_access(access, options, effort)
    by_column = source.records is not None or (isinstance(model, Estimator) and options.norm != "l0-pixels")
    return CellAudit(search, effort, source.donors) if by_column else search


def for_access(access: Access, options: Options, effort: str) -> Search:
    if access != "gradients":
        return blackbox.plan(access, options, effort)
    blind = blackbox.plan("scores", options, effort)
    if options.eps is not None and options.norm in ("linf", "l2"):
        return Race(EFFORTS.index(effort), blind)
    return Smallest(EFFORTS.index(effort), "smallest" if options.eps is None else "first", blind)
