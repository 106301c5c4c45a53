"""One torch network, written again for each framework."""

import os
import warnings

import numpy as np
import torch
from torch import nn

os.environ.setdefault("KERAS_BACKEND", "torch")


def to_onnx(model, example, path, fixed=False, opset=17):
    axes = None if fixed else {"x": {0: "batch"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, (example,), path, input_names=["x"], dynamic_axes=axes, opset_version=opset, dynamo=False
        )
    return str(path)


def to_pt2(model, example, path, fixed=False):
    shapes = None if fixed else ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(model, (example,), dynamic_shapes=shapes), path)
    return str(path)


def arrays(layer):
    return layer.weight.detach().numpy(), layer.bias.detach().numpy()


def to_jax(model):
    """For a sequence of Conv2d, ReLU, Flatten and Linear layers."""
    import jax

    def predict(x):
        for layer in model:
            if isinstance(layer, nn.Conv2d):
                kernel, bias = arrays(layer)
                padding = [(side, side) for side in layer.padding]
                x = jax.lax.conv_with_general_padding(x, kernel, layer.stride, padding, None, None)
                x = x + bias[:, None, None]
            elif isinstance(layer, nn.Linear):
                x = x @ arrays(layer)[0].T + arrays(layer)[1]
            else:
                x = jax.nn.relu(x) if isinstance(layer, nn.ReLU) else x.reshape(len(x), -1)
        return x

    return jax.jit(predict)


def to_keras(model, shape):
    """The same, channels last, as Keras's users write it. `shape` is that of a row of the torch model."""
    import keras

    layers, weights = [keras.Input((*shape[1:], shape[0]))], []
    for layer in model:
        if isinstance(layer, nn.Conv2d):
            convolution = keras.layers.Conv2D(layer.out_channels, layer.kernel_size, layer.stride)
            layers += [keras.layers.ZeroPadding2D(layer.padding), convolution]
            weights += [np.transpose(arrays(layer)[0], (2, 3, 1, 0)), arrays(layer)[1]]
        elif isinstance(layer, nn.Linear):
            layers.append(keras.layers.Dense(layer.out_features))
            weights += [arrays(layer)[0].T, arrays(layer)[1]]
        elif isinstance(layer, nn.ReLU):
            layers.append(keras.layers.Activation("relu"))
        else:
            layers += [keras.layers.Permute((3, 1, 2)), keras.layers.Flatten()]
    built = keras.Sequential([*layers, keras.layers.Activation("softmax")])
    built.set_weights(weights)
    return built
