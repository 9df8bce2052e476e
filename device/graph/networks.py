"""The architectures of the built-in models."""

from collections.abc import Sequence

from .builder import Builder
from .ir import Graph

CLASSES = 1000  # ImageNet's
BERT_VOCABULARY = 30522
BERT_POSITIONS = 512
BERT_TOKEN_TYPES = 2

# BERT and ViT share the "base" size.
_LAYERS = 12
_WIDTH = 768
_HEAD_WIDTH = 64
_PATCH = 16


def resnet18(net: Builder, image: str) -> Graph:
    return resnet(net, image, (2, 2, 2, 2), bottleneck=False)


def resnet50(net: Builder, image: str) -> Graph:
    """Version 1.5, as in MLPerf and torchvision: the 3x3 convolution has the stride."""
    return resnet(net, image, (3, 4, 6, 3), bottleneck=True)


def bert_base(net: Builder, ids: str, mask: str, token_types: str) -> Graph:
    return bert(net, ids, mask, token_types, layers=_LAYERS, width=_WIDTH)


def bert(net: Builder, ids: str, mask: str, token_types: str, *, layers: int, width: int) -> Graph:
    """With the SQuAD head: two logits a token, for the answer's start and end."""
    length = net.shape(ids)[1]
    words = net.embedding("embeddings.words", ids, BERT_VOCABULARY, width)
    types = net.embedding("embeddings.token_types", token_types, BERT_TOKEN_TYPES, width)
    table = net.weight("embeddings.positions.weight", BERT_POSITIONS, width)
    first_rows = [table, net.integers(0), net.integers(length)]
    positions = net.node("Slice", "embeddings.positions", first_rows, (length, width))
    x = net.node("Add", "embeddings.add_types", [words, types])
    x = net.node("Add", "embeddings.add_positions", [x, positions])
    x = net.layer_norm("embeddings.norm", x)

    bias = net.node("Cast", "mask.cast", [mask], to=1)  # ONNX's code for float32
    bias = net.reshape("mask.reshape", bias, 1, 1, length)
    bias = net.node("Sub", "mask.invert", [net.scalar(1.0), bias], net.shape(bias))
    bias = net.node("Mul", "mask.bias", [bias, net.scalar(-10000.0)])

    for index in range(layers):
        name = f"layer{index}"
        x = net.node("Add", f"{name}.add1", [_attention(net, f"{name}.attention", x, bias), x])
        x = net.layer_norm(f"{name}.norm1", x)
        x = net.node("Add", f"{name}.add2", [_feed_forward(net, f"{name}.mlp", x), x])
        x = net.layer_norm(f"{name}.norm2", x)
    return net.finish(net.linear("logits", x, 2))


def vit_base(net: Builder, image: str) -> Graph:
    """ViT-B/16, classifying from the class token."""
    x = net.conv("patches", image, _WIDTH, _PATCH, _PATCH, pad=0, bias=True)
    patches = net.shape(x)[2] * net.shape(x)[3]
    x = net.transpose("patches.transpose", net.reshape("patches.reshape", x, _WIDTH, patches), 0, 2, 1)
    repeated = [net.weight("class_token.weight", 1, 1, _WIDTH), net.integers(net.batch, 1, 1)]
    token = net.node("Expand", "class_token", repeated, (net.batch, 1, _WIDTH))
    x = net.node("Concat", "tokens", [token, x], (net.batch, patches + 1, _WIDTH), axis=1)
    x = net.node("Add", "positions", [x, net.weight("positions.weight", 1, patches + 1, _WIDTH)])

    for index in range(_LAYERS):
        name = f"layer{index}"
        y = _attention(net, f"{name}.attention", net.layer_norm(f"{name}.norm1", x), None)
        x = net.node("Add", f"{name}.add1", [y, x])
        y = _feed_forward(net, f"{name}.mlp", net.layer_norm(f"{name}.norm2", x))
        x = net.node("Add", f"{name}.add2", [y, x])
    x = net.layer_norm("norm", x)
    x = net.node("Gather", "first_token", [x, net.scalar(0, "int64")], (net.batch, _WIDTH), axis=1)
    return net.finish(net.linear("logits", x, CLASSES))


def resnet(net: Builder, image: str, depths: Sequence[int], *, bottleneck: bool) -> Graph:
    x = net.node("Relu", "stem.relu", [_conv_norm(net, "stem", image, 64, 7, 2)])
    x = net.max_pool("stem.pool", x, 3, 2, 1)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottleneck:
                convolutions = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            else:
                convolutions = [(width, 3, stride), (width, 3, 1)]
            x = _residual_block(net, f"layer{stage + 1}.{block}", x, convolutions, stride)
    channels = net.shape(x)[1]
    x = net.node("GlobalAveragePool", "pool", [x], (net.batch, channels, 1, 1))
    return net.finish(net.linear("logits", net.reshape("flatten", x, channels), CLASSES))


def _residual_block(
    net: Builder, name: str, x: str, convolutions: Sequence[tuple[int, int, int]], stride: int
) -> str:
    """Each convolution is given as channels, kernel and stride."""
    y = x
    for number, convolution in enumerate(convolutions, 1):
        y = _conv_norm(net, f"{name}.{number}", y, *convolution)
        if number < len(convolutions):
            y = net.node("Relu", f"{name}.{number}.relu", [y])
    if net.shape(y) != net.shape(x):
        x = _conv_norm(net, f"{name}.shortcut", x, net.shape(y)[1], 1, stride)
    return net.node("Relu", f"{name}.relu", [net.node("Add", f"{name}.add", [y, x])])


def _conv_norm(net: Builder, name: str, x: str, channels: int, kernel: int, stride: int) -> str:
    x = net.conv(f"{name}.conv", x, channels, kernel, stride, pad=kernel // 2, bias=False)
    return net.batch_norm(f"{name}.norm", x)


def _attention(net: Builder, name: str, x: str, mask_bias: str | None) -> str:
    _, length, width = net.shape(x)

    def heads(part: str, *order: int) -> str:
        y = net.linear(f"{name}.{part}", x, width)
        y = net.reshape(f"{name}.{part}.reshape", y, length, width // _HEAD_WIDTH, _HEAD_WIDTH)
        return net.transpose(f"{name}.{part}.transpose", y, *order)

    query, key, value = heads("query", 0, 2, 1, 3), heads("key", 0, 2, 3, 1), heads("value", 0, 2, 1, 3)
    y = net.matmul(f"{name}.scores", query, key)
    y = net.node("Div", f"{name}.scale", [y, net.scalar(_HEAD_WIDTH**0.5)])
    if mask_bias:
        y = net.node("Add", f"{name}.mask", [y, mask_bias])
    y = net.matmul(f"{name}.context", net.node("Softmax", f"{name}.softmax", [y], axis=-1), value)
    y = net.transpose(f"{name}.transpose", y, 0, 2, 1, 3)
    return net.linear(f"{name}.output", net.reshape(f"{name}.reshape", y, length, width), width)


def _feed_forward(net: Builder, name: str, x: str) -> str:
    width = net.shape(x)[-1]
    x = net.gelu(f"{name}.gelu", net.linear(f"{name}.up", x, 4 * width))
    return net.linear(f"{name}.down", x, width)
