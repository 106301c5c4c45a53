"""Programs that `torch.export.save` wrote."""

from epsball.models.pt2.model import ExportedModel

__all__ = ["ExportedModel"]
