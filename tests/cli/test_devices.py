"""`npubench devices`, and finding and opening CANN. A process keeps its libraries, so most start one."""

import json
import os
import subprocess
import sys
from glob import glob

import pytest

from npubench.device.ascend import Install, UnavailableError, diagnosis, find_install
from npubench.device.sim.chips import chip_names
from npubench.native.cann import CallError

pytestmark = pytest.mark.skipif(
    bool(glob("/usr/local/Ascend") + glob("/dev/davinci*")),
    reason="they need a machine without CANN or a card",
)


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    for name in ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


def listed(shell, env):
    done = shell("devices", "--json", env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def build_library(path, *needs):
    """It has no function."""
    path.parent.mkdir(parents=True, exist_ok=True)
    link = ["cc", "-shared", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path, *needs]
    subprocess.run([*link, "-x", "c", os.devnull], check=True)
    return path


def python(code, env):
    start = "from npubench.device.ascend import open_cann\n"
    done = subprocess.run(
        [sys.executable, "-c", start + code], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_without_cann_it_lists_the_simulated_chips_and_the_reason(command):
    found = json.loads(command("devices", "--json").stdout)
    assert (found["cards"], found["cann"], found["no_cards"]["cause"]) == ([], None, "no-cann")
    assert [chip["chip"] for chip in found["simulated_chips"]] == chip_names()
    done = command("devices")
    assert done.returncode == 0 and "CANN is not installed" in done.stdout and "sim:910B3" in done.stdout


@pytest.mark.parametrize("layout", ["old", "new"])
def test_cards_are_found_in_either_layout(forked, fake_cann, layout):
    home = fake_cann.homes[layout]
    write(home / f"{os.uname().machine}-linux/ascend_toolkit_install.info", "\ufeffversion=8.2.RC1\r\n")
    base = next(parent for parent in home.parents if parent.name == "Ascend")
    write(base / "driver/version.info", "Version=25.2.0\nascendhal_version=7.35\n")
    env = fake_cann.env(layout, devices=3, soc="Ascend910B3", memory=2**33)

    found = listed(forked, env)
    assert found["simulated"] and found["no_cards"] is None
    assert [(card["device"], card["chip"], card["memory_bytes"]) for card in found["cards"]] == [
        (f"ascend:{index}", "Ascend910B3", 2**33) for index in range(3)
    ]
    assert (found["cann"]["version"], found["cann"]["driver_version"]) == ("8.2.RC1", "25.2.0")
    report = fake_cann.report()
    assert (report.refused, report.left, report.calls[-1]) == ([], 0, "aclFinalize")
    shown = forked("devices", env=env).stdout
    assert "Ascend cards  SIMULATED" in shown and "ascend:2" in shown


@pytest.mark.parametrize(
    ("settings", "cause", "told"),
    [
        ({"broken": "stub"}, "stub-libraries", "are stubs"),
        ({"broken": "no-driver"}, "no-driver", "npu-smi info"),
        ({"fail": "aclrtGetDeviceCount:1:207004"}, "no-device", "finds no Ascend card"),
        (
            {"fail": "aclInit:1:200000"},
            "call-failed",
            "aclInit failed with error 200000 (out of host memory): the",
        ),
    ],
)
def test_each_reason_for_no_card_is_told_apart(forked, fake_cann, settings, cause, told):
    env = fake_cann.env(**settings)
    problem = listed(forked, env)["no_cards"]
    assert problem["cause"] == cause and told in problem["reason"]
    done = forked("compile", "resnet18", "--device", "ascend", env=env)
    assert (done.returncode, done.stdout) == (3 if cause == "call-failed" else 2, "") and told in done.stderr


def test_a_card_that_cannot_be_opened_does_not_hide_the_others(forked, fake_cann):
    first, second = listed(forked, fake_cann.env(fail="aclrtSetDevice:1:507033"))["cards"]
    assert "device setup failed" in first["error"] and second["error"] is None


@pytest.mark.parametrize(
    ("needed", "has_driver", "cause", "told"),
    [
        ("libascend_hal.so", False, "no-driver", "the Ascend driver is not"),
        ("libascend_hal.so", True, "library-path", "driver/lib64/driver"),
        ("libruntime.so", True, "library-path", "my toolkit/set_env.sh'`"),
        (None, True, "broken-cann", "lacks aclInit"),
    ],
)
def test_a_library_that_does_not_load_is_explained(shell, tmp_path, needed, has_driver, cause, told):
    home = tmp_path / "my toolkit/latest"
    write(home.parent / "set_env.sh")
    build_library(home / "lib64/libascendcl.so", *([build_library(tmp_path / needed)] if needed else []))
    if has_driver:
        (tmp_path / "driver").mkdir()
    problem = listed(shell, {"ASCEND_HOME_PATH": str(home)})["no_cards"]
    assert problem["cause"] == cause and told in problem["reason"]


def test_a_real_cann_that_does_not_start_is_explained_by_what_the_machine_lacks(tmp_path, monkeypatch):
    install = Install(tmp_path / "cann", tmp_path / "cann/lib64")
    monkeypatch.setattr(diagnosis, "_CARD_FILES", str(tmp_path / "davinci*"))

    def cause(status=500000):
        error = diagnosis.explain_call(install, CallError("aclInit", status, ""), simulated=False)
        return getattr(error, "cause", None)

    assert cause() == cause(207004) == "no-driver"
    (tmp_path / "driver").mkdir()
    assert cause() == "library-path"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(install.library_folder))
    assert cause() == "no-device"
    write(tmp_path / "davinci0")
    assert (cause(), cause(507899)) == (None, "no-driver")


def test_the_environment_comes_before_the_usual_folders(tmp_path, monkeypatch):
    stubs = write(tmp_path / "devlib/linux/x86_64/libascendcl.so").parent
    monkeypatch.setenv("LD_LIBRARY_PATH", f":{stubs}")
    with pytest.raises(UnavailableError, match="are stubs"):
        find_install()
    for root, library in [
        ("Ascend/ascend-toolkit/latest", "libascendcl.so"),
        ("Ascend/cann", "libacl_rt.so"),
    ]:
        write(tmp_path / root / "lib64" / library)
        assert find_install().root == tmp_path / root
    for variable, value in [
        ("LD_LIBRARY_PATH", "a/lib64"),
        ("ASCEND_TOOLKIT_HOME", "b"),
        ("ASCEND_HOME_PATH", "c"),
    ]:
        write(tmp_path / value[0] / "lib64/libascendcl.so")
        monkeypatch.setenv(variable, str(tmp_path / value))
        assert find_install().root == tmp_path / value[0]
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path / "gone"))
    with pytest.raises(UnavailableError, match=r"ASCEND_HOME_PATH is .*gone"):
        find_install()


def test_a_missing_device_names_those_that_exist(fake_cann):
    code = "try: open_cann([0, 2])\nexcept Exception as error: print(error.exit_code, error)"
    told = python(code, fake_cann.env() | {"ASCEND_RT_VISIBLE_DEVICES": "4,5"})
    assert told.startswith(
        "2 there is no Ascend card 2: CANN finds cards 0 to 1 with ASCEND_RT_VISIBLE_DEVICES"
    )


def test_it_opens_again_and_again_and_is_finalised_once(fake_cann):
    python("for _ in range(3):\n with open_cann() as cann: cann.libraries.memory(1)", fake_cann.env())
    report = fake_cann.report()
    assert (report.calls.count("aclFinalize"), report.calls[-1], report.left) == (1, "aclFinalize", 0)


@pytest.mark.parametrize(
    "code",
    [
        "import ctypes, os\n"
        "ctypes.CDLL(os.environ['ASCEND_HOME_PATH'] + '/lib64/libacl_rt.so').aclInit(None)\n"
        "open_cann().close()",
        "import sys\nopen_cann().close()\nsys.modules['torch_npu'] = sys",
        "open_cann()",
    ],
)
def test_it_is_not_finalised_while_anything_else_may_use_it(fake_cann, code):
    python(code, fake_cann.env())
    calls = fake_cann.report().calls
    assert "aclrtGetDeviceCount" in calls and "aclFinalize" not in calls


def test_optional_functions_are_looked_up_by_name(fake_cann):
    """The old layout's library lacks aclsys, and the profiler's is loaded only when it is asked for."""
    profiler = fake_cann.homes["old"] / "lib64/libmsprofiler.so"
    source = write(profiler.with_suffix(".c"), "int aclprofWarmup(void) { return 0; }")
    subprocess.run(["cc", "-shared", "-o", profiler, source], check=True)
    code = """
cann = open_cann()
assert cann.symbol("aclmdlUnload", "libabsent.so") and cann.version is None
assert cann.symbol("aclsysGetVersionStr") is None and cann.symbol("aclprofWarmup") is None
assert cann.symbol("aclprofWarmup", "libmsprofiler.so")
"""
    python(code, fake_cann.env("old"))
