"""The chain's report."""

from epsball.report import page
from epsball.report.chain.result import Chain
from epsball.report.chain.stages import HELPS, rate, recovery, stages
from epsball.report.intervals import share_interval
from epsball.report.page import Tile
from epsball.report.phrases import percent
from epsball.substitutes import Share


def tile(name: str, share: Share) -> Tile:
    low, high = map(percent, share_interval(share.hits, share.total))
    return Tile(name, rate(share), f"95% interval {low} to {high}")


def render(result: Chain) -> str:
    trail = result.trail
    tiles = [
        tile("Fooled by the chain", trail.arms["kept"].fooled),
        tile("Through random records", trail.arms["random"].fooled),
        tile("By random changes", trail.noise),
        Tile("Queries, with controls", f"{result.cost.forward:,}", f"of at most {trail.limit:,}"),
    ]
    return page.render(
        result,
        "chain.html",
        tiles=tiles,
        stages=stages(trail),
        helps=HELPS,
        recovery=recovery(trail.nearness),
        findings=result.findings,
        provenance=result.provenance,
    )
