"""`npubench compile --device ascend`, against the stand-in atc."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

NAMED = ("--device", "ascend:310P3")


def save_model(path, inputs=None, *, opset=17, last="Relu", **saving):
    """Adds its inputs and a weight."""
    inputs = inputs or {"x": ["batch", 512]}
    infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()]
    nodes = [helper.make_node("Sum", [*inputs, "w"], ["sum"]), helper.make_node(last, ["sum"], ["y"])]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    weight = numpy_helper.from_array(np.ones(512, "float32"), "w")
    graph = helper.make_graph(nodes, "net", infos, [output], [weight])
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path, **saving)
    return path


class Toolkit:
    """Naming the chip loads no library, so those commands can run in this process."""

    def __init__(self, command, home, folder):
        self.command, self.home = command, home
        self.log, self.cache = folder / "atc.log", folder / "my cache"

    def compile(self, *arguments):
        done = self.command("compile", *NAMED, *arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def fail(self, *arguments, code):
        done = self.command("compile", *NAMED, *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1), done.stderr
        self.check_nothing_is_left()
        return done.stderr

    def calls(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    def check_nothing_is_left(self):
        assert not list(self.cache.glob("programs/*"))
        assert not any(Path(call["folder"]).exists() for call in self.calls())


@pytest.fixture
def toolkit(command, fake_cann, tmp_path, monkeypatch):
    toolkit = Toolkit(command, fake_cann.homes["new"], tmp_path)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(toolkit.home))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(toolkit.home / "lib64"))
    monkeypatch.setenv("NPUBENCH_CACHE", str(toolkit.cache))
    monkeypatch.setenv("STAND_IN_ATC_LOG", str(toolkit.log))
    save_model("net.onnx")
    return toolkit


def text_of(result):
    return Path(result["programs"][0]["path"]).read_text()


def test_batch_sizes_become_the_gears_of_one_cached_file(toolkit):
    first = toolkit.compile("net.onnx", "--batch", "8,1,4")
    assert (first["chip"], first["simulated"]) == ("Ascend310P3", False)
    assert [(each["batch"], each["cached"]) for each in first["programs"]] == [(n, False) for n in (1, 4, 8)]
    assert "input 0 $0,512 x\n" in text_of(first)

    shown = toolkit.command(
        "compile", "net.onnx", "--batch", "1,4,8", "--device", "ASCEND:ascend310p3"
    ).stdout
    assert all(part in shown for part in ("1, 4, 8", "cached", first["programs"][0]["path"]))
    (call,) = toolkit.calls()
    assert (call["input_shape"], call["dynamic_batch_size"]) == ("x:-1,512", "1,4,8")
    assert not Path(call["folder"]).exists() and not Path("fusion_result.json").exists()


@pytest.mark.parametrize(
    ("inputs", "arguments", "shape"),
    [
        ({"x": ["batch", 512]}, ("--batch", "4"), "x:4,512"),
        ({"x": [3, 512]}, (), "x:3,512"),
        ({"x": [1, 512], "scale": []}, (), "x:1,512;scale:"),
        ({"x:0": ["batch", "rows", 512]}, ("--shape", "x:0:1,7,512"), "x:0:1,7,512"),
    ],
)
def test_one_gear_is_a_static_shape(toolkit, inputs, arguments, shape):
    toolkit.compile(save_model("static.onnx", inputs), *arguments)
    (call,) = toolkit.calls()
    assert call["input_shape"] == shape and "dynamic_batch_size" not in call


def test_the_chip_precision_gears_and_atc_are_all_in_the_key(toolkit):
    def is_cached(*arguments):
        return toolkit.compile("net.onnx", "--batch", "4", *arguments)["programs"][0]["cached"]

    changes = [(), ("--batch", "2"), ("--precision", "fp32"), ("--device", "ascend:910ProB")]
    assert not any(is_cached(*change) for change in changes)
    assert all(is_cached(*change) for change in changes)
    assert [call.get("precision_mode_v2") for call in toolkit.calls()] == [None, None, "origin", None]
    (toolkit.home / "compiler").mkdir()
    (toolkit.home / "compiler/version.info").write_text("Version=9.0.0\n")
    assert not is_cached()


def test_a_chip_with_bfloat16_is_compiled_for_it(toolkit):
    toolkit.compile("net.onnx", "--precision", "bf16", "--device", "ascend:910B3")
    assert [call["precision_mode_v2"] for call in toolkit.calls()] == ["mixed_bfloat16"]


def test_the_card_names_its_own_chip_and_a_built_in_model_compiles(toolkit, forked, fake_cann):
    env = fake_cann.env(soc="Ascend910B3")
    done = forked("compile", "resnet18", "--device", "ascend", "--batch", "1,2", "--json", env=env)
    result = json.loads(done.stdout)
    assert (result["chip"], result["simulated"]) == ("Ascend910B3", True)
    assert "soc Ascend910B3\n" in text_of(result) and "$0,1000" in text_of(result)
    assert toolkit.calls()[0]["input_format"] == "NCHW"

    done = forked("compile", "resnet18", "--device", "ascend", env=fake_cann.env(broken="no-driver"))
    assert done.returncode == 2 and "name its chip" in done.stderr


def test_odd_paths_and_names_stay_text(toolkit, tmp_path, monkeypatch):
    odd = "a b;$(touch ran)`touch ran`'\"模型"
    names = [odd, "input_0", " padded"]
    inputs = {name: ["batch", 512] for name in names}
    path = save_model(f"{odd}/{odd}.onnx", inputs, save_as_external_data=True, location="model.onnx")
    weights = Path(odd, "model.onnx")
    weights.symlink_to(weights.rename("blob").absolute())  # as in Hugging Face's cache
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / odd))
    before = toolkit.command.contents()

    result = toolkit.compile(path, "--batch", "1,2")
    assert result["input_names"] == ["input_0_", "input_0", "input_2"]
    assert all(f" {name}\n" in text_of(result) for name in result["input_names"])
    assert before.items() <= toolkit.command.contents().items() and not list(tmp_path.rglob("ran"))


def test_a_model_for_one_kind_of_host_has_another_name(toolkit, monkeypatch):
    monkeypatch.setenv("STAND_IN_ATC", "host-name")
    assert text_of(toolkit.compile("net.onnx")).startswith("npubench-program")


@pytest.mark.parametrize(
    ("mode", "told"),
    [
        ("no-file", "atc ended without writing a model"),
        ("fail-late", "An operator did not compile. Solution: Check"),
        ("noisy", "exit code 255: E40021"),
        ("crash", "exit code 137"),
    ],
)
def test_success_needs_both_exit_0_and_the_file(toolkit, monkeypatch, mode, told):
    monkeypatch.setenv("STAND_IN_ATC", mode)
    assert told in toolkit.fail("net.onnx", code=3)


def test_atcs_refusals_say_what_to_do(toolkit, monkeypatch):
    told = toolkit.fail(save_model("new.onnx", opset=20), code=2)
    assert "has ONNX opset 20, and atc takes 11 to 18" in told and "E19010" in told
    monkeypatch.delenv("LD_LIBRARY_PATH")
    told = toolkit.fail("net.onnx", "--device", "ascend:999", code=3)
    assert "[Ascend999] is invalid" in told and "set_env.sh" in told


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (("--precision", "int8"), "AMCT"),
        (("--precision", "bf16", "--device", "ascend:310P3"), "Ascend310P3 has no bfloat16"),
        (("--precision", "bf16", "--device", "ascend:910B"), "Ascend910B has no bfloat16"),
        (("--batch", ",".join(map(str, range(1, 102)))), "at most 100"),
        (("--device", "ascend:310P3;ls"), "not a chip's name"),
        (("--device", "ascend:0,1"), "device ids have no effect"),
        (("--jobs", "2"), "--jobs has no effect"),
        (("--dump", "stages"), "--dump has no effect"),
    ],
)
def test_wrong_usage_never_starts_atc(toolkit, arguments, told):
    assert told in toolkit.fail("net.onnx", *arguments, code=2) and not toolkit.calls()


def test_a_batch_that_the_model_cannot_take_is_refused(toolkit):
    assert "fixed batch size of 3" in toolkit.fail(
        save_model("3.onnx", {"x": [3, 512]}), "--batch", "2,3", code=2
    )
    assert "batch axis" in toolkit.fail(save_model("t.onnx", last="Transpose"), "--batch", "1,2", code=2)


def test_a_runtime_without_atc_says_so(toolkit, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    (toolkit.home / "bin/atc").unlink()
    assert "install CANN's toolkit" in toolkit.fail("net.onnx", code=2)


def test_without_a_driver_atc_gets_its_stub(toolkit, monkeypatch):
    monkeypatch.setattr("npubench.device.ascend.Install.driver_folder", None)
    (toolkit.home / "devlib").mkdir()
    toolkit.compile("net.onnx")
    assert toolkit.calls()[0]["libraries"] == f"{toolkit.home}/lib64:{toolkit.home}/devlib"


def test_a_file_that_cannot_be_kept_is_a_failure(toolkit):
    toolkit.cache.write_text("not a folder")
    assert "NPUBENCH_CACHE" in toolkit.fail("net.onnx", code=3)


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] in "ZX"
    except OSError:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_atc_and_leaves_nothing(toolkit, forked, stop):
    process = forked.start("compile", "net.onnx", *NAMED, env={"STAND_IN_ATC": "hang"})
    wait_until(lambda: any(Path(call["output"] + ".om").exists() for call in toolkit.calls()))
    process.send_signal(stop)
    assert forked.finish(process).returncode == 128 + stop
    wait_until(lambda: has_ended(toolkit.calls()[0]["pid"]))
    toolkit.check_nothing_is_left()


@pytest.mark.parametrize(
    ("wrong", "code"),
    [
        (("--input_shape=x:-1,512", "--dynamic_batch_size=4"), "E10035"),
        (("--input_shape=x:4,512", "--dynamic_batch_size=2,4"), "E10031"),
        (("--input_shape=y:1,512",), "E10016"),
        (("--model=my net.onnx",), "E10001"),
    ],
)
def test_the_stand_in_refuses_what_atc_does(toolkit, wrong, code):
    shutil.copy("net.onnx", "my net.onnx")
    right = ["--framework=5", "--model=net.onnx", "--output=net", "--soc_version=Ascend310P3"]
    done = subprocess.run([toolkit.home / "bin/atc", *right, *wrong], capture_output=True, text=True)
    assert done.returncode and code in done.stdout and not Path("net.om").exists()
