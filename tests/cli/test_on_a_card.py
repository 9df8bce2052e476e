"""`make test-ascend`: what a person with a card runs. `make test` runs it against the simulated AscendCL."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.ascend
ON_A_CARD = bool(os.environ.get("NPUBENCH_ON_A_CARD"))
COMPILE_SECONDS = 1800  # atc takes minutes on a small Arm host
BRIEF = ("--duration", "0", "--min-queries", 200, "--max-queries", 200)
WIDTH = 64


@pytest.fixture
def npubench(request, shell):
    """Runs a command that must succeed, and gives its JSON."""
    env = {} if ON_A_CARD else request.getfixturevalue("fake_cann").env()

    def call(*arguments):
        process = shell.start(*arguments, "--json", env=env)
        stdout, stderr = process.communicate(timeout=COMPILE_SECONDS)
        assert process.returncode == 0, stdout + stderr
        document = json.loads(stdout)
        if arguments[0] == "run":
            assert document["simulated"] is not ON_A_CARD
        return document

    return call


@pytest.fixture
def dense(shell):
    """Writes dense.onnx and x.npy, and gives the outputs that are right."""
    random = np.random.default_rng(0)
    weights, samples = (random.uniform(-1, 1, (rows, WIDTH)).astype(np.float32) for rows in (WIDTH, 21))
    x, y, z = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", WIDTH]) for name in "xyz")
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["y"], "dense"),
        helper.make_node("Relu", ["x"], ["z"], "relu"),
    ]
    graph = helper.make_graph(nodes, "dense", [x], [y, z], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    onnx.save(model, shell.folder / "dense.onnx")
    np.save(shell.folder / "x.npy", samples)
    return {"y": samples @ weights, "z": samples.clip(0)}


def test_a_built_in_model(npubench):
    result = npubench("run", "resnet18", "--device", "ascend", *BRIEF)
    assert (result["verdict"], result["samples"]) == ("VALID", 200)
    assert result["system"]["chip"] and result["system"]["cann_version"]
    parts = [result[key]["min"] for key in ("copy_in_ns", "compute_ns", "copy_out_ns")]
    assert min(parts) > 0 and sum(parts) <= result["latency_ns"]["min"]


def test_a_compiled_om_runs_its_largest_gear(npubench, dense):
    path = npubench("compile", "dense.onnx", "--device", "ascend", "--batch", "1,2,4")["programs"][0]["path"]
    result = npubench("run", path, "--qps", 2000, "--streams", 2, *BRIEF)
    assert (result["verdict"], result["settings"]["batch"]) == ("VALID", 4)
    assert result["system"]["gears"] == [1, 2, 4]


def test_outputs_do_not_depend_on_batching(npubench, shell, dense):
    accuracy = ("run", "dense.onnx", "--device", "ascend", "--inputs", "x.npy", "--mode", "accuracy")
    npubench(*accuracy, "--save-outputs", "alone")
    npubench(*accuracy, "--save-outputs", "batched", "--scenario", "offline", "--batch", 4, "--streams", 2)
    for name, right in dense.items():
        alone, batched = (np.load(shell.folder / folder / f"{name}.npy") for folder in ("alone", "batched"))
        assert (alone.shape, alone.dtype) == (right.shape, right.dtype)
        np.testing.assert_allclose(batched, alone, atol=0.05)  # a card computes in fp16
        if ON_A_CARD:  # the stand-in's outputs are checksums
            np.testing.assert_allclose(alone, right, atol=0.05)


def test_two_cards_share_the_work(npubench, dense):
    if len(npubench("devices")["cards"]) < 2:
        pytest.skip("this machine has one card")
    flags = ("--device", "ascend:0,1", "--scenario", "offline", "--batch", 4)
    result = npubench("run", "dense.onnx", *flags, *BRIEF)
    assert (result["verdict"], result["samples"], result["system"]["devices"]) == ("VALID", 200, [0, 1])
