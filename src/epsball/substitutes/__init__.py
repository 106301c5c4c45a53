"""What an outsider can do with a stand-in for the model: train one from its answers, and attack through it."""

from epsball.substitutes.evidence import Evidence, Share
from epsball.substitutes.jobs import extraction_job, transfer_job
from epsball.substitutes.outsider import Outsider
from epsball.substitutes.student import train_substitute

__all__ = ["Evidence", "Outsider", "Share", "extraction_job", "train_substitute", "transfer_job"]
