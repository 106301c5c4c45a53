"""A model server as a model: the Open Inference Protocol, TensorFlow Serving or MLflow, over HTTP."""

from epsball.models.wording import need

need("httpx", "endpoint")

from epsball.models.endpoint.model import connect  # noqa: E402

__all__ = ["connect"]
