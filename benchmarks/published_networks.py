"""The networks whose rates Huawei has published, as graphs. Only their shapes matter here."""

from collections.abc import Callable
from functools import partial

from npubench.device.graph import networks
from npubench.device.graph.builder import Builder
from npubench.device.graph.ir import Graph, Shape

# Channels and stride.
_MOBILENET_V1 = [
    (64, 1),
    (128, 2),
    (128, 1),
    (256, 2),
    (256, 1),
    (512, 2),
    *[(512, 1)] * 5,
    (1024, 2),
    (1024, 1),
]
# Expansion, channels, repeats and the first repeat's stride.
_MOBILENET_V2 = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
# Kernel, expanded channels, channels, stride, activation and the squeeze's channels.
_MOBILENET_V3_SMALL = [
    (3, 16, 16, 2, "Relu", 8),
    (3, 72, 24, 2, "Relu", 0),
    (3, 88, 24, 1, "Relu", 0),
    (5, 96, 40, 2, "HardSwish", 24),
    *[(5, 240, 40, 1, "HardSwish", 64)] * 2,
    (5, 120, 48, 1, "HardSwish", 32),
    (5, 144, 48, 1, "HardSwish", 40),
    (5, 288, 96, 2, "HardSwish", 72),
    *[(5, 576, 96, 1, "HardSwish", 144)] * 2,
]


def _conv(net: Builder, x: str, channels: int, kernel: int, stride: int, then: str, groups: int = 1) -> str:
    batch, depth, side, _ = net.shape(x)
    name, side = f"{x}.c", -(-side // stride)
    weights = net.weight(f"{name}.weight", channels, depth // groups, kernel, kernel)
    inputs = [x, weights, net.weight(f"{name}.bias", channels)]
    x = net.node("Conv", name, inputs, (batch, channels, side, side), group=groups)
    return net.node(then, f"{x}.a", [x]) if then else x


def _pool(net: Builder, x: str) -> str:
    return net.node("GlobalAveragePool", f"{x}.p", [x], (*net.shape(x)[:2], 1, 1))


def _classify(net: Builder, x: str, *widths: int) -> Graph:
    _, channels, height, width = net.shape(x)
    x = net.reshape("flatten", x, channels * height * width)
    for index, hidden in enumerate(widths):
        x = net.node("Relu", f"hidden{index}.relu", [net.linear(f"hidden{index}", x, hidden)])
    return net.finish(net.linear("logits", x, networks.CLASSES))


def _inverted_residual(
    net: Builder, x: str, kernel: int, expanded: int, channels: int, stride: int, then: str, squeeze: int = 0
) -> str:
    y = x if expanded == net.shape(x)[1] else _conv(net, x, expanded, 1, 1, then)
    y = _conv(net, y, expanded, kernel, stride, then, groups=expanded)
    if squeeze:
        gate = _conv(net, _conv(net, _pool(net, y), squeeze, 1, 1, "Relu"), expanded, 1, 1, "HardSigmoid")
        y = net.node("Mul", f"{y}.m", [y, gate])
    y = _conv(net, y, channels, 1, 1, "")
    return net.node("Add", f"{y}.r", [y, x]) if net.shape(y) == net.shape(x) else y


def _mobilenet_v1(net: Builder, x: str) -> Graph:
    x = _conv(net, x, 32, 3, 2, "Relu")
    for channels, stride in _MOBILENET_V1:
        depth = net.shape(x)[1]
        x = _conv(net, _conv(net, x, depth, 3, stride, "Relu", groups=depth), channels, 1, 1, "Relu")
    return _classify(net, _pool(net, x))


def _mobilenet_v2(net: Builder, x: str) -> Graph:
    x = _conv(net, x, 32, 3, 2, "Clip")
    for expansion, channels, repeats, first_stride in _MOBILENET_V2:
        for stride in (first_stride, *[1] * (repeats - 1)):
            x = _inverted_residual(net, x, 3, expansion * net.shape(x)[1], channels, stride, "Clip")
    return _classify(net, _pool(net, _conv(net, x, 1280, 1, 1, "Clip")))


def _mobilenet_v3_small(net: Builder, x: str) -> Graph:
    x = _conv(net, x, 16, 3, 2, "HardSwish")
    for block in _MOBILENET_V3_SMALL:
        x = _inverted_residual(net, x, *block)
    return _classify(net, _pool(net, _conv(net, x, 576, 1, 1, "HardSwish")), 1024)


def _vgg16(net: Builder, x: str) -> Graph:
    for channels, repeats in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(repeats):
            x = _conv(net, x, channels, 3, 1, "Relu")
        x = net.max_pool(f"{x}.p", x, 2, 2, 0)
    return _classify(net, x, 4096, 4096)


_IMAGE_MODELS: dict[str, Callable[[Builder, str], Graph]] = {
    "ResNet-18": networks.resnet18,
    "ResNet-34": partial(networks.resnet, depths=(3, 4, 6, 3), bottleneck=False),
    "ResNet-50": networks.resnet50,
    "ResNet-152": partial(networks.resnet, depths=(3, 8, 36, 3), bottleneck=True),
    "MobileNetV1": _mobilenet_v1,
    "MobileNetV2": _mobilenet_v2,
    "MobileNetV3-small": _mobilenet_v3_small,
    "VGG16": _vgg16,
}
_BERTS = {"BERT-base": (12, 768), "BERT-large": (24, 1024)}


def build(model: str, shape: Shape, *, takes_pixels: bool = False) -> Graph:
    """With `takes_pixels` the input is 8-bit, as when the chip does the preprocessing."""
    net = Builder(model, shape[0])
    if model in _BERTS:
        layers, width = _BERTS[model]
        ids, mask, types = (net.input(name, "int64", shape) for name in ("ids", "mask", "types"))
        return networks.bert(net, ids, mask, types, layers=layers, width=width)
    image = net.input("image", "uint8" if takes_pixels else "float32", shape)
    return _IMAGE_MODELS[model](net, net.node("Cast", "pixels", [image]) if takes_pixels else image)
