"""Which rule prices each type of operator. Both msprof's names and ONNX's are known."""

import re
from functools import lru_cache

# Vector instructions for each element. These are estimates; a family's `vec` constant scales them.
_ELEMENTWISE = {
    **dict.fromkeys(
        """abs add adds addn and biasadd ceil clip clipbyvalue equal floor greater greaterequal greaterorequal
        isinf isnan leakyrelu less lessequal lessorequal logicaland logicalnot logicalor max maximum mean min
        minimum mul muls neg not notequal or relu round select sign square sub sum where xor""".split(),
        1,
    ),
    **dict.fromkeys(
        """batchnorm batchnormalization bninfer bninference div maskedfill mod prelu realdiv reciprocal relu6
        rsqrt sqrt""".split(),
        2,
    ),
    **dict.fromkeys(("hardsigmoid", "hardswish", "rotarypositionembedding", "rotarymul"), 4),
}
_ACTIVATIONS = {
    **dict.fromkeys(("exp", "log"), 3),
    **dict.fromkeys("celu elu pow pows selu sigmoid silu softplus softsign swiglu swish".split(), 6),
    **dict.fromkeys(("fastgelu", "tanh"), 8),
    **dict.fromkeys(("cos", "erf", "gelu", "mish", "sin"), 12),
}
_CASTS = {
    **dict.fromkeys(("cast", "castlike"), 1),
    **dict.fromkeys(
        "ascenddequant ascendquant ascendrequant dequantizelinear quantize quantizelinear".split(), 2
    ),
    **dict.fromkeys(("dynamicquant", "dynamicquantizelinear"), 4),
}
_INSTRUCTIONS = _ELEMENTWISE | _ACTIVATIONS | _CASTS | {"bntrainingreduce": 24}
# They read only the part of their first input that they return.
SELECTIONS = frozenset("embedding gather gatherelements gathernd index slice stridedslice".split())
_MOVES = """assign broadcastto concat depthtospace expand fill identity memset oneslike pack pad range resize
    resizebilinear resizenearestneighbor scatterelements scatternd spacetodepth split splitv tensormove tile
    trilu unpack upsample zeroslike"""
_NAMES = {
    "matmul": "batchmatmul fullyconnection gemm matmul matmulinteger qlinearmatmul quantbatchmatmul".split(),
    "conv": """conv conv2d conv2dtranspose conv3d convinteger convtranspose deconvolution depthwiseconv2d
        qlinearconv""".split(),
    "attention": """attention flashattention flashattentionscore fusedinferattentionscore increflashattention
        multiheadattention promptflashattention""".split(),
    "elementwise": list(_ELEMENTWISE),
    "activation": list(_ACTIVATIONS),
    "cast": list(_CASTS),
    "softmax": ["logsoftmax", "softmax"],
    "norm": """addlayernorm addrmsnorm groupnorm groupnormalization instancenorm instancenormalization layernorm
        layernormalization lpnormalization lrn rmsnorm rmsnormalization""".split(),
    "reduce": """argmax argmin averagepool avgpool cumsum globalaveragepool globalavgpool globalmaxpool lpnorm
        maxpool pooling reducel1 reducel2 reducemax reducemean reducemin reduceprod reducesum
        reducesumsquare""".split(),
    "transdata": ["transdata"],
    "transpose": ["confusiontranspose", "transpose"],
    "move": [*SELECTIONS, *_MOVES.split()],
}
_FAMILY = {name: family for family, names in _NAMES.items() for name in names}


@lru_cache(maxsize=4096)
def plain_type(type: str) -> str:
    """Without case, CANN's version suffix or its D for constant arguments: ReduceMeanD, MatMulV3."""
    name = type.lower()
    return name if name in _FAMILY else re.sub(r"(v\d+)?d?$", "", name)


def family_of(type: str) -> str:
    return _FAMILY.get(plain_type(type), "other")


def instructions(type: str) -> int:
    return _INSTRUCTIONS.get(plain_type(type), 1)
