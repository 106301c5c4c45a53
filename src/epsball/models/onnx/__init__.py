"""ONNX files. ONNX Runtime gives every verdict, and a conversion to torch gives the gradients."""

from epsball.models.onnx.model import OnnxModel

__all__ = ["OnnxModel"]
