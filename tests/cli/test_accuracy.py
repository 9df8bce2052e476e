"""--labels and --reference, on outputs whose right figures are known."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from npubench.native.sim.stand_in import StandIn, Tensor

ACCURACY = ("--mode", "accuracy", "--scenario", "offline")
RUN = ("same.onnx", "--inputs", "x.npy", *ACCURACY)
CPU = (*RUN, "--device", "cpu")
# Sample i scores class i highest and then those after it, so these labels rank 1, 1, 1, 1, 1, 1, 5 and 6.
SCORES = np.array([np.roll(np.arange(8, 0, -1), row) for row in range(8)], np.float32)
LABELS = [0, 1, 2, 3, 4, 5, 2, 4]


def save_model(path, operator="Add", operand=0.0, width=8):
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", "c"], ["y"])],
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", width])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", width])],
        [numpy_helper.from_array(np.asarray(operand, np.float32), "c")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


@pytest.fixture(autouse=True)
def files(command):
    save_model("same.onnx")
    np.save("x.npy", SCORES)
    command.write("labels.txt", "\n".join(map(str, LABELS)))


def function(command, body):
    command.write("f.py", f"import numpy as np\ndef f(x):\n    return {body}\n")
    return ("f.py:f", "--inputs", "x.npy", *ACCURACY)


def refusal(command, *arguments):
    done = command("run", *arguments, "--out", "refused")
    assert done.returncode == 2, done.stdout + done.stderr
    assert not (command.folder / "refused").exists()
    return done.stderr


@pytest.mark.parametrize("system", [("--device", "cpu"), ("--device", "cpu", "--batch", 3), ("--batch", 4)])
def test_labels_give_top1_and_top5(command, system):
    result = command.measure(*RUN, *system, "--labels", "labels.txt")
    score = result["accuracy"]["labels"]
    assert (result["verdict"], score["top1"], score["top5"]) == (None, 6 / 8, 7 / 8)
    assert [(each["sample"], each["rank"]) for each in score["worst"]] == [(7, 6), (6, 5)]


@pytest.mark.parametrize(("least", "code"), [("75%", 0), ("0.75", 0), ("75", 0), ("75.01%", 1), ("0.76", 1)])
def test_min_top1_decides(command, least, code):
    done = command("run", *CPU, "--labels", "labels.txt", "--min-top1", least)
    assert done.returncode == code
    assert ("INVALID" in done.stdout, "sample 7 (x.npy, row 7): 7, not 4" in done.stdout) == (code, code)


def test_a_submission_needs_both_speed_and_accuracy(command):
    arguments = ("same.onnx", "--inputs", "x.npy", "--mode", "submission", "--duration", "10ms")
    arguments += ("--precision", "fp32")
    arguments += ("--labels", "labels.txt", "--min-top1")
    assert command.measure(*arguments, "75%")["verdict"] == "VALID"
    missed = command.measure(*arguments, "76%", code=1)
    assert missed["latency_ns"] and "Top-1 is 75% (6 of 8)" in missed["reasons"][0]


NAMED = [(f"{row}.jpg", label) for row, label in enumerate(LABELS)][::-1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(map(str, LABELS)) + "\r\n\r\n",
        "\n".join(f"{label:.18e}" for label in LABELS),
        ",".join(map(str, LABELS)),
        "\n".join(f"my val/{name} {label}" for name, label in NAMED),
        "Labels\n\nlabel;file\n" + "\n".join(f'{label};"{name}"' for name, label in NAMED),
        ",label\n" + "\n".join(f"{name[0]},{label}" for name, label in NAMED),
        json.dumps(LABELS),
        json.dumps(dict(NAMED)),
        json.dumps({"labels": LABELS}),
        "\n".join(json.dumps({"image": name, "label": label}) for name, label in NAMED),
        np.array(LABELS)[:, None],
        np.eye(8)[LABELS],
    ],
    ids=lambda text: repr(text)[:16],
)
def test_labels_as_people_have_them(command, text):
    (command.folder / "in").mkdir()
    for row, scores in enumerate(SCORES):
        np.save(f"in/{row}.npy", scores)
    if isinstance(text, str):
        (command.folder / (name := "l.txt")).write_bytes(text.encode())
    else:
        np.save(name := "l.npy", text)
    result = command.measure("same.onnx", "--inputs", "in", "--device", "cpu", *ACCURACY, "--labels", name)
    assert (result["accuracy"]["labels"]["top1"], result["accuracy"]["labels"]["top5"]) == (6 / 8, 7 / 8)


def test_unsorted_names_that_pair_with_nothing_are_refused(command):
    command.write("l.json", "// a comment\n" + json.dumps(dict(NAMED)))
    assert "lists 7.jpg before 6.jpg" in refusal(command, *CPU, "--labels", "l.json")
    command.write("l.json", json.dumps(dict(NAMED[::-1])))
    assert command.measure(*CPU, "--labels", "l.json")["accuracy"]["labels"]["top1"] == 6 / 8


@pytest.mark.parametrize(
    ("file", "line", "flags", "message"),
    [
        ("img{0}", "{1}", (), "img9.npy comes before img10.npy"),
        ("img{0}", "{1}", ("--samples", 4), "order is in doubt"),
        ("img{0:02}", "img{0:02}_rgb.jpg {1}", (), "no name in l.txt is an input file's"),
        ("img{0:02}", "{1}", (), None),
        ("img{0}", "img{0}.jpg {1}", (), None),
        ("img{0}", "{0} {1}", ("--samples", 11), None),
    ],
)
def test_labels_are_never_paired_by_a_guessed_order(command, file, line, flags, message):
    (command.folder / "in").mkdir()
    rows = sorted(range(12), key=file.format)
    for row in rows:
        np.save(f"in/{file.format(row)}.npy", SCORES[row % 8])
    command.write("l.txt", "\n".join(line.format(row, row % 8) for row in rows))
    arguments = ("same.onnx", "--inputs", "in", "--device", "cpu", *ACCURACY, "--labels", "l.txt", *flags)
    if message:
        assert message in refusal(command, *arguments)
    else:
        assert command.measure(*arguments)["accuracy"]["labels"]["top1"] == 1


def test_labels_that_are_off_by_one_are_invalid(command):
    np.save("x.npy", np.tile(SCORES[:6], (2, 1)))
    np.save("l.npy", np.tile(np.arange(1, 7), 2))
    assert "their label -1" in command.measure(*CPU, "--labels", "l.npy", code=1)["reasons"][0]


@pytest.mark.parametrize("body", ["np.tile(-x, 4), x", "dict(embedding=-x, logits=x)"])
def test_labels_score_the_classes_and_not_an_embedding(command, body):
    result = command.measure(*function(command, body), "--labels", "labels.txt")
    assert result["accuracy"]["labels"]["top1"] == 6 / 8


def test_simulated_fp16_gives_no_verdict_on_outputs(command):
    for gate in (("--reference", "same.onnx"), ("--labels", "labels.txt", "--min-top1", "5%")):
        assert "no verdict on simulated fp16" in refusal(command, *RUN, *gate)
        assert command.measure(*RUN, *gate, "--precision", "fp32")["verdict"] == "VALID"
    timed = ("same.onnx", "--mode", "submission", "--precision", "int8", "--reference", "same.onnx")
    assert "no verdict on simulated int8" in refusal(command, *timed)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS[1:], "holds 7 labels, but there are 8 samples"),
        ([*LABELS, 1], "holds 9 labels, but there are 8 samples"),
        (range(1, 9), "line 8: label 8 is out of range"),
        ([-1, *LABELS[1:]], "line 1: label -1 is negative"),
        ([0, "cat", *LABELS[2:]], "line 2: a label must be a class's number, not 'cat'"),
        ([f"{label},1" for label in LABELS], "without gaps or repeats"),
    ],
)
def test_bad_labels_are_refused_before_the_run(command, labels, message):
    command.write("labels.txt", "\n".join(map(str, labels)))
    assert message in refusal(command, *CPU, "--labels", "labels.txt")


@pytest.mark.parametrize(
    ("body", "top1", "top5", "code"),
    [
        ("x", 6 / 8, 7 / 8, 0),
        ("x.tolist()", 6 / 8, 7 / 8, 0),
        ("int(x.argmax())", 6 / 8, None, 0),
        ("x * 0", 1 / 8, 7 / 8, 0),
        ("x * np.nan", 0, 0, 1),
    ],
)
def test_a_function_is_scored(command, body, top1, top5, code):
    score = command.measure(*function(command, body), "--labels", "labels.txt", code=code)["accuracy"]
    assert (score["labels"]["top1"], score["labels"]["top5"]) == (top1, top5)


def test_a_functions_label_out_of_range_gives_no_figure(command):
    result = command.measure(*function(command, "x[:3]"), "--labels", "labels.txt", code=3)
    assert "accuracy" not in result and "label 5 is out of range" in result["reasons"][0]


def test_a_reference_model_gives_the_figures(command):
    save_model("off.onnx", operand=[0, 1.5, 0, 0, 0, 0, 0, 0])
    result = command.measure(*CPU, "--reference", "off.onnx", code=1)
    found, theirs = result["accuracy"]["reference"], SCORES + np.eye(8)[1] * 1.5
    cosines = (SCORES * theirs).sum(1) / np.linalg.norm(SCORES, axis=1) / np.linalg.norm(theirs, axis=1)
    assert (found["top1_agreement"], found["largest_error"], found["mismatched_samples"]) == (7 / 8, 1.5, 8)
    assert found["worst_cosine"] == pytest.approx(cosines.min())
    assert found["worst"][0]["difference"] == "has 1.0 at element 1, not 2.5"
    assert command.measure(*CPU, "--reference", "off.onnx", "--rtol", 0, "--atol", 1.5)["verdict"] == "VALID"
    command.measure(*CPU, "--reference", "off.onnx", "--rtol", 0, "--atol", 1.49, code=1)


@pytest.mark.parametrize(
    ("body", "flags", "code"),
    [
        ("(x / 3).astype('float16') * 3", (), 0),
        ("x * 1.001", (), 0),
        ("x * 1.001", ("--rtol", "1e-5"), 1),
        ("x * 1.03", (), 1),
        ("x * np.inf", ("--atol", "1e30"), 1),
        ("x * np.nan", ("--atol", "1e30"), 1),
    ],
)
def test_tolerances(command, body, flags, code):
    command.measure(*function(command, body), "--reference", "same.onnx", *flags, code=code)


@pytest.mark.parametrize(
    ("before", "after", "flags", "code"),
    [
        ("np.append(x * 80, x / 9)", "np.append(x * 80, x / 18)", (), 1),
        ("np.append(x * 80, x * 0)", "np.append(x * 80, x / 9)", (), 1),
        ("np.append(x * 80, x / 9)", "np.append(x * 80, x / 18)", ("--atol", 1), 0),
        ("np.append(x * 80, x / 9)", "np.append(x * 80, x / 9).astype('f2')", (), 0),
        ("np.exp(30 * (x - 8))", "np.exp(30 * (x - 8)).astype('f2')", (), 0),
        ("np.linspace(-9, 9, 99) + 0.001", "np.linspace(-9, 9, 99) + 0.01", (), 0),
    ],
    ids=["halved", "from zero", "own atol", "rounded", "underflow", "one scale"],
)
def test_large_values_do_not_hide_small_ones(command, before, after, flags, code):
    command.write("g.py", f"import numpy as np\ndef old(x): return {before}\ndef new(x): return {after}")
    options = ("--inputs", "x.npy", *ACCURACY)
    command.measure("g.py:old", *options, "--out", "base")
    command.measure("g.py:new", *options, "--reference", "base", *flags, code=code)


@pytest.mark.parametrize("mask", ["-9990", "-1e9", "np.finfo('f4').min"])
def test_a_masked_score_does_not_hide_the_others(command, mask):
    bodies = {"base": "x", "near": "x + 0.05", "wrong": "-x"}
    lines = [f"def {name}(x): return np.append({body}, {mask})" for name, body in bodies.items()]
    command.write("f.py", "\n".join(["import numpy as np", *lines]))
    options = ("--inputs", "x.npy", *ACCURACY)
    command.measure("f.py:base", *options, "--out", "base")
    command.measure("f.py:near", *options, "--reference", "base")
    result = command.measure("f.py:wrong", *options, "--reference", "base", code=1)
    assert result["accuracy"]["reference"]["mismatched_samples"] == 8
    assert result["accuracy"]["reference"]["worst_cosine"] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("x * np.nan", "x * np.nan", 1),
        ("x * -np.inf", "x * -np.inf", 0),
        ("x * 1e-6", "x[::-1] * 1e-6", 1),
        ("[30000] * int(x[0])", "[30000] * int(x[0])", 0),
        ("[30000] * int(x[0])", "[30001] * int(x[0])", 1),
        ("str(x)", "str(x)", 0),
        ("str(x)", "str(-x)", 1),
        ("None", "None", 3),
    ],
)
def test_a_reference_run(command, before, after, code):
    command.write("g.py", f"import numpy as np\ndef old(x): return {before}\ndef new(x): return {after}\n")
    assert command.measure("g.py:old", *RUN[1:], "--out", "base")["verdict"] is None
    command.measure("g.py:new", *RUN[1:], "--reference", "base", code=code)


def test_a_reference_run_must_have_had_the_same_inputs(command):
    command.measure(*CPU, "--out", "base")
    assert command.measure(*function(command, "x"), "--reference", "base/result.json")["verdict"] == "VALID"
    assert "8 samples, not 4" in refusal(command, *CPU, "--samples", 4, "--reference", "base")
    assert (
        "would replace the reference" in command("run", *CPU, "--reference", "base", "--out", "base").stderr
    )
    np.save("x.npy", SCORES[::-1])
    assert "base ran on other inputs" in refusal(command, *CPU, "--reference", "base")


def test_an_om_and_its_onnx_get_the_same_random_inputs(forked, fake_cann):
    om = StandIn([Tensor("x", "float16", ["n", 8])], [Tensor("Add_0:0:y", "float16", ["n", 8])], gears=[1, 4])
    (forked.folder / "m.om").write_bytes(om.to_bytes())
    save_model(forked.folder / "free.onnx", width="w")
    arguments = ("run", "m.om", *ACCURACY, "--samples", 6, "--reference", "free.onnx", "--json")
    done = forked(*arguments, env=fake_cann.env())
    assert done.returncode == 1, done.stderr  # the stand-in computes checksums, and not the model
    inputs = np.array([np.random.default_rng([0, row]).random(8, np.float32) for row in range(6)], np.float16)
    expected = np.abs(om.outputs_for([inputs])[0].astype(float) - inputs).max()
    assert json.loads(done.stdout)["accuracy"]["reference"]["largest_error"] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("same.onnx", "--reference", "same.onnx"), "add --mode accuracy"),
        ((*CPU, "--min-top1", "5%"), "without --labels"),
        ((*CPU, "--rtol", "0.1"), "without --reference"),
        ((*CPU, "--min-cosine", "0.9"), "without --reference"),
        ((*CPU, "--reference", "same.onnx", "--min-cosine", "99"), "from 0 to 1"),
        (("same.onnx", *ACCURACY, "--labels", "labels.txt"), "add the --inputs"),
        ((*CPU, "--reference", "nowhere"), "nowhere is none of them"),
        ((*CPU, "--reference", "wide.onnx"), "has shape [1, 9]"),
    ],
)
def test_a_check_that_cannot_work_is_refused(command, arguments, message):
    save_model("wide.onnx", width=9)
    assert message in refusal(command, *arguments)
