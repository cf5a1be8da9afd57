"""OpenCV's neural networks try a build with an Intel option, to learn whether it is known."""

import cv2
import numpy as np


def field(number, value):
    """Just enough of protobuf to write an ONNX model of one convolution."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    size = len(value)
    length = bytes([size] if size < 128 else [size & 127 | 128, size >> 7])
    return bytes([number << 3 | 2]) + length + value


def tensor(name, shape):
    dimensions = b"".join(field(1, field(1, size)) for size in shape)
    return field(1, name) + field(2, field(1, field(1, 1) + field(2, dimensions)))


weights = b"".join(field(1, size) for size in (4, 3, 3, 3)) + field(2, 1) + field(8, b"w")
weights += field(9, np.ones(4 * 27, np.float32).tobytes())
node = field(1, b"x") + field(1, b"w") + field(2, b"y") + field(4, b"Conv")
graph = field(1, node) + field(5, weights)
graph += field(11, tensor(b"x", (1, 3, 32, 32))) + field(12, tensor(b"y", (1, 4, 30, 30)))
model = field(1, 7) + field(7, graph) + field(8, field(2, 13))

net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
net.setPreferableTarget(cv2.dnn.DNN_TARGET_OPENCL)
net.setInput(np.ones((1, 3, 32, 32), np.float32))
print(net.forward().sum())
