"""Sessions on the stand-in for CANN, which a process loads once. So each test starts its own."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from npubench.native.sim.stand_in import StandIn, Tensor
from npubench.profiler import Profile, current_level, span, start, stop
from npubench.profiler.host_events import summarise_spans
from npubench.profiler.session_file import read_session

MSPROF = """#!/bin/sh
[ "$1" = --export=on ] || exit 9
tables="${2#--output=}/mindstudio_profiler_output"
mkdir "$tables"
printf 'Op Name,OP Type,Task Duration(us)\\nadd,Add,2.5\\n' > "$tables/op_summary_20260101000000.csv"
"""
RUN = """
import sys
from npubench.loadgen.config import read_experiment
from npubench.loadgen.trial.observer import Observer
from npubench.loadgen.experiments.runner import execute
from npubench.profiler.record.options import read_profile_options
options = read_experiment(dict(target="m.om", device="ascend:1", out="out", max_queries=70, warmup=0))
sys.exit(execute(options, Observer(), profile=read_profile_options(**{})).exit_code)
"""


class Card:
    def __init__(self, cann, forked):
        folder = forked.folder
        self.cann, self.forked, self.folder, self.out = cann, forked, folder, folder / "out"
        model = StandIn([Tensor("x", "float32", (1, 4))], [Tensor("y", "float32", (1, 4))])
        (folder / "m.om").write_bytes(model.to_bytes())
        self.install_msprof(MSPROF)

    def install_msprof(self, text):
        for home in self.cann.homes.values():
            (home / "bin/msprof").write_text(text)
            (home / "bin/msprof").chmod(0o755)

    def python(self, code, variables=(), left=0, **settings):
        env = os.environ | self.cann.env(**settings) | dict(variables)
        ended = subprocess.run(
            [sys.executable, "-c", code], cwd=self.folder, env=env, capture_output=True, text=True, timeout=60
        )
        self.report = self.cann.report()
        assert self.report.left == left, ended.stderr
        return ended

    def run(self, profile, **settings):
        ended = self.forked(prelude=RUN.format(profile), env=self.cann.env(**settings))
        self.report = self.cann.report()
        assert (self.report.left, ended.stderr) == (0, "")
        return ended.returncode

    def told(self):
        (path,) = self.out.glob("profile/PROF_*/told.txt")
        return dict(line.split() for line in path.read_text().splitlines())

    def warnings(self):
        return " ".join(read_session(self.out)["warnings"])


@pytest.fixture
def card(fake_cann, forked):
    return Card(fake_cann, forked)


def test_a_run_tells_cann_every_option_in_the_documented_order(card):
    switches = dict.fromkeys(("l2_cache", "op_attr", "op_args", "memory", "sys_io", "interconnect"), True)
    assert (
        card.run({"level": 2, "aic_metrics": "MemoryUB", "host_sys": "cpu", "queries": "5-9", **switches})
        == 0
    )
    assert card.told() == {
        **{"devices": "0x2", "mask": "0x51bf", "metrics": "5"},
        **{"config-3": "50", "config-5": "100", "config-6": "50", "config-8": "cpu"},
    }
    calls = card.report.calls
    order = (
        "aclInit aclrtSetDevice aclprofRegisterDeviceCallback aclprofInit aclprofSetConfig aclmdlLoadFromFile"
    )
    order += " aclprofWarmup aclmdlExecuteAsync aclprofStart aclopStartDumpArgs aclopStopDumpArgs aclprofStop"
    order += " aclprofDestroyConfig aclprofFinalize aclFinalize"
    assert sorted(order.split(), key=calls.index) == order.split()
    assert calls[calls.index("aclprofStart") : calls.index("aclprofStop")].count("aclmdlExecuteAsync") == 5
    assert all(line.startswith("aclrtGetCurrentContext") for line in card.report.refused)
    assert "--sys-io yields nothing" in card.warnings() and "--op-args yields nothing" in card.warnings()
    assert list(card.out.glob("profile/PROF_*/*/op_summary*.csv"))


@pytest.mark.parametrize(
    ("chip", "group", "counted"),
    [
        ("310P3", "L2Cache", 1),
        ("910B3", "L2Cache", 6),
        ("910B3", "PipelineExecuteUtilization", 1),
        ("310B1", "PipelineExecuteUtilization", 7),
        ("310P3", "MemoryAccess", 1),
        ("910B3", "MemoryAccess", 8),
    ],
)
def test_a_group_that_the_chip_lacks_gives_way_to_the_usual_one(card, chip, group, counted):
    assert card.run({"aic_metrics": group}, soc=f"Ascend{chip}") == 0
    assert card.told()["metrics"] == str(counted)
    assert (f"A {chip} lacks --aic-metrics {group}" in card.warnings()) == (counted == 1)


def test_an_old_cann_falls_back_and_says_what_it_lacks(card):
    profile = {
        "aic_metrics": "MemoryAccess",
        "op_attr": True,
        "op_args": True,
        "sys_io": True,
        "queries": "1-2",
    }
    assert card.run(profile, layout="old", soc="Ascend910B3") == 0
    assert card.told() == {"devices": "0x2", "mask": "0xa7", "metrics": "1"}
    for text in ("MemoryAccess", "--op-attr", "--op-args is not", "--sys-io is not", "aclprofWarmup", "mstx"):
        assert text in card.warnings()


@pytest.mark.parametrize(
    ("call", "exit_code"),
    [
        *(
            (f"aclprof{name}", 3)
            for name in ("Init", "CreateConfig", "Start", "Stop", "DestroyConfig", "Finalize")
        ),
        *(
            (f"aclprof{name}", 0)
            for name in ("SetConfig", "Warmup", "RegisterDeviceCallback", "GetSupportedFeaturesV2")
        ),
        ("aclmdlLoadFromFile", 3),
        ("aclmdlExecuteAsync:8", 3),
    ],
)
def test_a_failed_call_is_told_and_everything_is_released(card, call, exit_code):
    assert card.run({"memory": True, "op_attr": True, "queries": "5-9"}, fail=call) == exit_code
    assert card.report.injected
    assert ("--op-attr" if "Features" in call else call.partition(":")[0]) in (
        card.out / "result.json"
    ).read_text()


@pytest.mark.parametrize("script", ["echo '[ERROR] no licence'; exit 1", "echo '[ERROR] no licence'"])
def test_a_failed_export_keeps_the_raw_data_and_gives_a_command_that_works(card, script):
    card.install_msprof(f"#!/bin/sh\n{script}\n")
    assert card.run({}) == 0
    (command,) = read_session(card.out)["device"]["export_commands"]
    assert "no licence" in card.warnings() and command in card.warnings()
    card.install_msprof(MSPROF)
    subprocess.run(shlex.split(command), check=True)
    assert list(card.out.glob("profile/PROF_*/*/op_summary*.csv"))


def test_start_and_stop_use_akgs_mask_and_folder(card):
    code = (
        "from npubench.profiler import *; stop(); start(1); start(1); print(current_level(), stop(), stop())"
    )
    assert card.python(code, {"PROFILING_DIR": "out"}).stdout == f"1 {card.out} None\n"
    assert card.told() == {"devices": "0x2", "mask": "0x107", "metrics": "1"}
    calls = card.report.calls
    assert calls.index("aclrtSetDevice") < calls.index("aclrtGetDevice") < calls.index("aclprofInit")
    assert calls.index("aclrtSynchronizeDevice") < calls.index("aclprofStop")


def test_a_profile_that_is_never_stopped_is_completed_at_exit(card):
    assert card.python("from npubench.profiler import *; Profile('out').start()").returncode == 0
    assert read_session(card.out)["complete"] and card.told()


@pytest.mark.parametrize(
    ("code", "variables", "cause"),
    [
        ("start(2)", {}, "UnavailableError"),
        ("start()", {"PROFILING_DIR": "a&b"}, "has '&'"),
        ("start(0)", {"PROFILER_SAMPLECONFIG": "x"}, "outer msprof"),
    ],
)
def test_a_start_that_fails_leaves_nothing(card, code, variables, cause):
    assert cause in card.python(f"from npubench.profiler import *; {code}", variables).stderr
    assert [path.name for path in card.folder.iterdir()] == ["m.om"]


def test_a_profile_pauses_resumes_and_survives_an_exception(tmp_path):
    with pytest.raises(KeyError), Profile(tmp_path, device="cpu", level=2, host_sys="mem") as profile:
        for step in (profile.start, profile.stop, profile.start):
            step()
            with span(f"level {current_level()}"):
                pass
        raise KeyError
    assert [(each.name, each.count) for each in summarise_spans(tmp_path / "events.bin")] == [("level 2", 2)]
    assert {path.name for path in tmp_path.iterdir()} == {"events.bin", "profile"}
    assert read_session(tmp_path)["host"]["samples"][0]["rss_bytes"] > 2**20


def test_host_tracing_switches_off_alone(tmp_path):
    with Profile(tmp_path, device="cpu", host_tracing=False), span("unseen"):
        assert current_level() == "1"
    assert not summarise_spans(tmp_path / "events.bin")


def test_a_second_profile_does_not_replace_the_first_in_profiling_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("PROFILING_DIR", str(tmp_path))
    start("cpu")
    first = stop()
    start("cpu")
    assert stop().parent == first == tmp_path


COMMAND = "import sys; from npubench.cli.main import main; sys.argv[1:] = {!r}.split(); sys.exit(main())"
MSTX = """#include <stdio.h>
static void note(const char *call, const char *text) {
    FILE *file = fopen("mstx.txt", "a");
    fprintf(file, "%s %s\\n", call, text);
    fclose(file);
}
void mstxMarkA(const char *text, void *stream) { note("mark", text); }
unsigned long mstxRangeStartA(const char *text, void *stream) { note("begin", text); return 1; }
void mstxRangeEnd(unsigned long range) { note("end", ""); }
"""
ON_TORCH_NPU = """
import torch_npu
from npubench.profiler import mark, span

def infer(index):
    with span("net"):
        mark("half")
"""


def test_a_function_on_torch_npu_gets_the_cards_operators_and_its_spans_reach_mstx(card):
    (card.folder / "torch_npu.py").write_text(
        "class npu:\n    is_initialized = staticmethod(lambda: False)\n"
    )
    (card.folder / "f.py").write_text(ON_TORCH_NPU)
    library = card.cann.homes["new"] / "lib64/libms_tools_ext.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=MSTX, text=True, check=True)
    arguments = "profile f.py:infer --max-queries 70 --queries 5-7 --l2-cache --out out --json"
    ended = card.python(COMMAND.format(arguments), left=1)  # the real torch_npu resets its card at exit
    assert ended.returncode == 0, ended.stderr
    report = json.loads(ended.stdout)
    assert [(each["type"], each["total_ns"]) for each in report["operators"]] == [("Add", 2500)]
    assert [(each["name"], each["count"]) for each in report["spans"]] == [("net", 3)]
    assert card.told()["mask"] == "0xb7"
    assert (card.folder / "mstx.txt").read_text() == "begin net\nmark half\nend \n" * 3


@pytest.mark.parametrize("window", ["", "--queries 1-50"])
def test_the_profiler_of_a_hung_card_is_left_alone(card, window):
    code = COMMAND.format(f"profile m.om --device ascend --warmup 0 --timeout 1s --out out {window}")
    env = os.environ | card.cann.env(hang=3)
    ended = subprocess.run(
        [sys.executable, "-c", code], cwd=card.folder, env=env, capture_output=True, timeout=60
    )
    assert ended.returncode == 3, ended.stderr
    calls = card.cann.report().calls
    assert "aclprofStart" in calls and not {"aclprofStop", "aclprofFinalize"} & set(calls)


def test_a_failed_stop_at_the_end_of_a_run_is_told(card):
    assert card.run({}, fail="aclprofStop") == 3
    assert "aclprofStop" in (card.out / "result.json").read_text()
