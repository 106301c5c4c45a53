"""An outsider's stand-ins for the model: training one from its answers, and attacking through it."""

from epsball.substitutes.evidence import Evidence, Share
from epsball.substitutes.jobs import extraction_job, transfer_job
from epsball.substitutes.outsider import Outsider

__all__ = ["Evidence", "Outsider", "Share", "extraction_job", "transfer_job"]
