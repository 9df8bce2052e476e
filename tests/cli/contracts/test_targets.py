"""What every kind of target must do. A new kind fails here until it has an example."""

import json
import pickle
from functools import partial

import onnx
import pytest
from onnx import TensorProto, helper

from npubench.errors import UsageError
from npubench.loadgen.config import read_experiment
from npubench.loadgen.options.option import flag, options_of
from npubench.loadgen.targets.kinds import TARGETS
from npubench.native.sim.stand_in import StandIn, Tensor

KINDS = {kind.__name__: kind for kind in TARGETS}
VALUES = {
    "ray": "local",
    "device": "cpu",
    "shape": "x:1,4",
    "fill": "x:1",
    "precision": "fp32",
    "allocator": "ge",
}
VALUES |= {"clock": "real", "jitter": "1%", "batch_wait": "1ms", "api": "chat", "extra_body": "{}"}
VALUES |= {"api_key_env": "KEY", "output_size": "1MiB", "image_size": "64", "think": "1s"}
VALUES |= {"metrics_url": "http://127.0.0.1/metrics", "sample_rate": "16000"}


def on_cpu(command, request):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, command.folder / "m.onnx")
    return {"target": "m.onnx", "device": "cpu"}


def on_card(command, request):
    om = StandIn([Tensor("x", "float32", [1, 4])], [Tensor("y", "float32", [1, 4])])
    (command.folder / "m.om").write_bytes(om.to_bytes())
    return {"target": "m.om"}


def function(command, request):
    command.write("contract.py", "def infer(index):\n    return bytes([index % 256])\n")
    return {"target": "contract.py:infer"}


def server_file(command, request):
    command.write("server.yaml", "kv_tokens: 100000\ncosts: {step_ns: 1ms}\n")
    return {"target": "server.yaml"}


def language_model(command, request):
    sizes = {"num_hidden_layers": 2, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 512}
    command.write("config.json", json.dumps({"model_type": "llama", "vocab_size": 1000, **sizes}))
    return {"target": "config.json", "device": "sim:910B3", "output_tokens": 8}


EXAMPLES = {
    "NullTarget": lambda *_: {"target": "null"},
    "FunctionTarget": function,
    "HttpTarget": lambda _, request: {
        "target": request.getfixturevalue("scripted")().url,
        "output_tokens": 2,
    },
    "ServerFile": server_file,
    "ServerFromConfig": language_model,
    "ModelOnSimulator": lambda *made: on_cpu(*made) | {"device": "sim"},
    "ModelOnCpu": on_cpu,
    "ModelOnCard": on_card,
}


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture
def example(kind, command, request):
    return EXAMPLES[kind.__name__](command, request)


@pytest.fixture
def measure(kind, example, command, request, monkeypatch):
    if kind.__name__ == "ModelOnCard":  # a process loads AscendCL only once
        command = request.getfixturevalue("forked")
        for name, value in request.getfixturevalue("fake_cann").env().items():
            monkeypatch.setenv(name, value)
    flags = [f"{flag(name)}={value}" for name, value in example.items() if name != "target"]
    return partial(command.measure, example["target"], *flags)


def test_it_is_a_value(kind, example):
    target = read_experiment(example).trial.target
    assert type(target) is kind
    assert {target, pickle.loads(pickle.dumps(target))} == {target}
    change = {"samples": 7, "mode": "accuracy"} if kind.has_outputs else {"output_tokens": 7}
    assert target != read_experiment(example | change).trial.target


def test_it_refuses_by_name_each_option_that_only_others_own(kind, example):
    for name in options_of(*TARGETS).keys() - options_of(kind).keys():
        with pytest.raises(UsageError, match=f"{flag(name)} has no effect when the target is {kind.noun}"):
            read_experiment(example | {name: VALUES.get(name, "1")})


@pytest.mark.parametrize("load", ["--scenario=single-stream", "--scenario=offline", "--qps=40"])
def test_it_answers_every_query_and_says_what_it_is(kind, measure, load):
    result = measure(load, "--max-queries=64", "--warmup=2")
    assert (result["verdict"], result["samples"], result["errors"]) == ("VALID", 64, 0)
    assert result["simulated"] == (kind.is_simulated or kind.__name__ == "ModelOnCard")
    assert result["latency_ns"]["min"] >= 0
    assert result["settings"].keys() >= {"target", "device", "clock", "batch", "streams", "samples", "inputs"}


def test_accuracy_mode_runs_each_sample_once_and_gives_no_verdict(kind, example, measure, command):
    if not kind.has_outputs:
        with pytest.raises(UsageError, match="accuracy checks outputs"):
            read_experiment(example | {"mode": "accuracy"})
        return
    result = measure("--mode=accuracy", "--samples=5", "--out=run")
    assert (result["verdict"], result["samples"], result["latency_ns"]) == (None, 5, None)
    entries = json.loads((command.folder / "run/mlperf_log_accuracy.json").read_text())
    assert sorted(entry["qsl_idx"] for entry in entries) == list(range(5))


def test_a_refusal_names_the_one_target_that_an_option_is_for():
    with pytest.raises(UsageError, match=r"--model has no effect .*: it is for an LLM server$"):
        read_experiment({"model": "resnet18"})
