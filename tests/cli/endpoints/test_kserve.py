"""The KServe v2 protocol. tests/cli/triton has a real server."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from tokenizers import Tokenizer, models, pre_tokenizers

from npubench.loadgen.targets.http.kserve import bodies

MODEL = "/v2/models/m"
X = np.random.default_rng(0).random((3, 4), np.float32)


def pages(shape=(-1, 4), *, is_binary=False):
    tensor = {"datatype": "FP32", "shape": list(shape)}
    return {
        "/v2": {"extensions": ["binary_tensor_data"] * is_binary},
        "/v2/models": {"models": ["m"]},
        MODEL: {"inputs": [tensor | {"name": "x"}], "outputs": [tensor | {"name": "y"}]},
    }


def negate(body):
    (x,) = body["inputs"]
    y = {"name": "y", "datatype": "FP32", "shape": x["shape"]}
    if "binary" not in body:
        return {"outputs": [y | {"data": [-value for value in x["data"]]}]}
    data = (-np.frombuffer(body["binary"], np.float32)).tobytes()
    return 200, {"outputs": [y | {"parameters": {"binary_data_size": len(data)}}]}, data


@pytest.mark.parametrize("is_binary", [False, True])
def test_outputs_are_saved_and_held_against_the_model(serve, command, is_binary):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negate", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), "m.onnx")
    np.save("x.npy", X)
    server = serve(negate, pages(is_binary=is_binary))
    checks = "--mode=accuracy", "--reference=m.onnx", "--save-outputs=saved"
    assert command.measure(server.url + MODEL + "/infer", "--inputs=x.npy", *checks)["verdict"] == "VALID"
    assert np.array_equal(np.load("saved/y.npy"), -X)
    assert {"binary" in body for body in server.heard} == {is_binary}


def test_each_sample_is_encoded_once(serve, timed, monkeypatch):
    encode, calls = bodies.encode_request, []
    monkeypatch.setattr(bodies, "encode_request", lambda *a, **k: calls.append(1) or encode(*a, **k))
    result = timed(serve(negate, pages()).url, "--api=kserve", "--samples=3", count=12)
    assert (len(calls), result["system"]["model"], result["system"]["inputs"]["shapes"]) == (3, "m", [[1, 4]])


@pytest.mark.parametrize(
    ("declared", "given", "sent"),
    [
        ((-1, -1), ["--shape=x:1,7"], [1, 7]),
        ((-1, 4), ["--shape=x:8,4"], [8, 4]),
        ((8, 4), [], [8, 4]),
        ((3,), [], [3]),
    ],
)
def test_a_request_has_the_shape_that_the_model_takes(serve, timed, declared, given, sent):
    server = serve(negate, pages(declared))
    timed(server.url + MODEL, *given, "--samples=2")
    assert server.heard[-1]["inputs"][0]["shape"] == sent


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"error": "out of memory"}, "the server reported: out of memory"),
        ({"outputs": []}, "held no output"),
        (
            {"outputs": [{"name": "z", "datatype": "FP32", "shape": [1], "data": [1]}]},
            "lacks one of the model's",
        ),
        ({"outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 4], "data": [1]}]}, "do not fill"),
        (
            {"outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 1], "data": [1]}]},
            "unexpected shape [1, 1]",
        ),
    ],
)
def test_a_wrong_reply_with_status_200_is_a_failure(serve, timed, reply, message):
    server = serve(lambda body: reply if len(server.heard) == 3 else negate(body), pages())
    result = timed(server.url + MODEL, "--samples=2", code=3)
    assert result["errors"] == 1
    assert message in json.dumps(result["first_errors"])


def test_a_response_cache_is_not_timed(serve, command):
    server = serve(negate, pages() | {f"{MODEL}/config": {"response_cache": {"enable": True}}})
    assert "response_cache" in command("run", server.url + MODEL).stderr
    command.measure(server.url + MODEL, "--mode=accuracy", "--samples=2")


@pytest.mark.parametrize("workers", [1, 2])
def test_samples_of_many_sizes_are_sent_and_saved_as_they_are(serve, command, lines, workers):
    server = serve(negate, pages((-1, -1), is_binary=True))
    saving = "--mode=accuracy", "--save-outputs=saved", f"--workers={workers}"
    command.measure(server.url + MODEL, lines([1, 2], [3, 4, 5]), *saving)
    with np.load("saved/y.npz") as saved:
        assert {name: saved[name].tolist() for name in saved} == {"0": [-1, -2], "1": [-3, -4, -5]}


def test_text_and_bfloat16_outputs_are_kept(serve, command, lines):
    def describe(body):
        text = b"ab" * int(np.frombuffer(body["binary"], np.float32)[0])
        parts = {"BYTES": len(text).to_bytes(4, "little") + text, "BF16": b"\xc0\x3f"}
        outputs = [
            {"name": kind, "datatype": kind, "shape": [1], "parameters": {"binary_data_size": len(data)}}
            for kind, data in parts.items()
        ]
        return 200, {"outputs": outputs}, b"".join(parts.values())

    kept = serve(describe, pages((-1, 1), is_binary=True)).url + MODEL, lines([1], [2]), "--mode=accuracy"
    command.measure(*kept, "--out=base", "--save-outputs=saved")
    with np.load("saved/BYTES.npz") as saved:
        assert [saved[name].item() for name in saved] == [b"ab", b"abab"]
    assert np.load("saved/BF16.npy").tolist() == [1.5, 1.5]
    assert command.measure(*kept, "--reference=base")["verdict"] == "VALID"


def test_preprocess_makes_the_samples(serve, command, lines):
    command.write("spelling.py", "def codes(text):\n    return [ord(each) for each in text]\n")
    server = serve(negate, pages((-1, -1)))
    command.measure(
        server.url + MODEL, lines("ab", "cde"), "--preprocess=spelling.py:codes", "--mode=accuracy"
    )
    assert sorted(body["inputs"][0]["data"] for body in server.heard[-2:]) == [[97, 98], [99, 100, 101]]


def test_text_goes_through_a_tokenizer_and_a_generated_mask_is_full(serve, command, timed, lines):
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    names = "input_ids", "attention_mask"
    inputs = [{"name": name, "datatype": "INT64", "shape": [-1, -1]} for name in names]
    reply = {"outputs": [{"name": "y", "datatype": "FP32", "shape": [1], "data": [1]}]}
    server = serve(lambda _: reply, {MODEL: {"inputs": inputs}})
    command.measure(
        server.url + MODEL, lines("a b", "b a b"), "--tokenizer=tokenizer.json", "--mode=accuracy"
    )
    assert sorted(body["inputs"][0]["data"] for body in server.heard[-2:]) == [[1, 2], [2, 1, 2]]
    timed(server.url + MODEL, *(f"--shape={name}:1,32" for name in names), "--samples=2")
    assert server.heard[-1]["inputs"][1]["data"] == [1] * 32


def test_a_length_is_never_random_and_any_mask_keeps_everything(serve, command, timed):
    shapes = {"input_mask": [-1, 32], "key_padding_mask": [-1, 32], "input_lengths": [-1, 1]}
    inputs = [{"name": name, "datatype": "INT32", "shape": shape} for name, shape in shapes.items()]
    reply = {"outputs": [{"name": "y", "datatype": "FP32", "shape": [1], "data": [1]}]}
    server = serve(lambda _: reply, {MODEL: {"inputs": inputs}})
    refused = command("run", server.url + MODEL)
    assert refused.returncode == 2 and "--fill input_lengths:VALUE" in " ".join(refused.stderr.split())
    timed(server.url + MODEL, "--fill=input_lengths:32", "--samples=2")
    assert [each["data"] for each in server.heard[-1]["inputs"]] == [[1] * 32, [0] * 32, [32]]
