"""A view of a torch model that is cheaper to run, and more useful to differentiate.

It intercepts torch's functions while the model runs, so the model itself is never copied or changed.
"""

from epsball.models.lens.mode import Form, Lens
from epsball.models.lens.survey import Survey

__all__ = ["Form", "Lens", "Survey"]
