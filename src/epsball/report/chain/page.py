"""The chain's report."""

from epsball.report.chain.result import Chain
from epsball.report.chain.stages import HELPS, recovery, stages
from epsball.report.parts import html
from epsball.report.search.page.gallery import exhibits
from epsball.report.search.page.report import context


def render(result: Chain) -> str:
    return html.render(
        "chain.html",
        **context(result),
        gallery=exhibits(result),
        stages=stages(result.trail),
        helps=HELPS,
        recovery=recovery(result.trail.nearness),
    )
