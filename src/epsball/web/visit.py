"""What one visitor has chosen and been shown. Nothing of it is shared with another."""

from dataclasses import dataclass, field

from epsball.report.search.result import Result
from epsball.web.attempts import Leash
from epsball.web.station import Opinion, Picture


@dataclass
class Visit:
    station: int = 0
    picture: Picture | None = None
    opinion: Opinion | None = None
    result: Result | None = None
    leash: Leash = field(default_factory=Leash)
