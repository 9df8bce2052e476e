"""Real exports predict nearly the same time as the built-in graph of the same architecture."""

from collections import Counter

import pytest

from npubench.device.graph import networks
from npubench.device.graph.builder import Builder
from npubench.device.models import open_model
from npubench.device.sim.chips import load_chip
from npubench.device.sim.passes import CompileSettings, price, run_passes

pytestmark = [pytest.mark.outside, pytest.mark.filterwarnings("ignore")]  # the exporters are talkative

BATCH = 4
LAYERS = 2  # of the transformers, to keep the exports quick
TEXT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def priced(graph):
    chip = load_chip("310P3")
    program = price(run_passes(graph, CompileSettings(), chip), chip)
    assert program.warnings == ()
    return program


@pytest.fixture
def export(tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    class FirstOutput(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return self.model(*inputs)[0]

    def write(family, head, dynamo, **options):
        """With random weights, which the newer exporter keeps in a second file."""
        config = getattr(transformers, f"{family}Config")(**options)
        model = FirstOutput(getattr(transformers, f"{family}{head}")(config)).eval()
        names = TEXT_INPUTS if family == "Bert" else ["image"]
        sample = (
            torch.ones(BATCH, 128, dtype=torch.long) if family == "Bert" else torch.ones(BATCH, 3, 224, 224)
        )
        path = tmp_path / "model.onnx"
        opset = None if dynamo else 14  # before LayerNormalization and Gelu
        inputs = tuple(sample.clone() for _ in names)
        torch.onnx.export(model, inputs, path, input_names=names, dynamo=dynamo, opset_version=opset)
        return priced(open_model(str(path), {}).graph(BATCH))

    return write


@both_exporters
@pytest.mark.parametrize(
    ("built_in", "family", "head", "options"),
    [
        (
            "resnet18",
            "ResNet",
            "ForImageClassification",
            {
                "num_labels": 1000,
                "layer_type": "basic",
                "depths": [2] * 4,
                "hidden_sizes": [64, 128, 256, 512],
            },
        ),
        ("bert-base", "Bert", "ForQuestionAnswering", {"num_hidden_layers": LAYERS}),
        ("vit-base", "ViT", "ForImageClassification", {"num_labels": 1000, "num_hidden_layers": LAYERS}),
    ],
)
def test_an_export_agrees_with_the_built_in_model(
    export, monkeypatch, built_in, family, head, options, dynamo
):
    monkeypatch.setattr(networks, "_LAYERS", LAYERS)
    exported, expected = (
        export(family, head, dynamo, **options),
        priced(open_model(built_in, {}).graph(BATCH)),
    )
    assert exported.predicted_ns == pytest.approx(expected.predicted_ns, rel=0.03)
    assert exported.weight_bytes == pytest.approx(expected.weight_bytes, rel=0.02)


@both_exporters
def test_mobilenet_fuses_its_padding_norms_and_activations(export, dynamo):
    program = export("MobileNetV2", "ForImageClassification", dynamo, num_labels=1000)
    counts = Counter(kernel.type for kernel, _ in program.kernels)
    assert (counts.pop("Conv2D"), counts.pop("DepthwiseConv2D")) == (35, 17)
    assert counts == {"Cast": 1, "TransData": 3, "GlobalAveragePool": 1, "MatMulV2": 1}


def test_minilm_agrees_with_a_bert_of_its_size(monkeypatch):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    exported = priced(open_model(path, dict.fromkeys(TEXT_INPUTS, (1, 128))).graph(BATCH))
    monkeypatch.setattr(networks, "_HEAD_WIDTH", 32)
    net = Builder("minilm", BATCH)
    inputs = (net.input(name, "int64", (1, 128)) for name in TEXT_INPUTS)
    expected = priced(networks.bert(net, *inputs, layers=6, width=384))
    assert exported.predicted_ns == pytest.approx(expected.predicted_ns, rel=0.03)
