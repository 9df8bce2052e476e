"""Runs MLCommons' LoadGen on each case of a JSON file. It has a process to itself, as it can crash."""

import json
import sys
from pathlib import Path

import mlperf_loadgen as loadgen
from harness import Harness


def run(case, folder):
    settings = loadgen.TestSettings()
    enums = {"scenario": loadgen.TestScenario, "mode": loadgen.TestMode}
    for name, value in case["settings"].items():
        setattr(settings, name, getattr(enums[name], value) if name in enums else value)
    log_settings = loadgen.LogSettings()
    log_settings.log_output.outdir = str(folder)
    harness = Harness(loadgen, case, folder)
    sut = loadgen.ConstructSUT(harness.issue, harness.flush)
    qsl = loadgen.ConstructQSL(case["total"], case["performance"], harness.load, harness.unload)
    loadgen.StartTestWithLogSettings(sut, qsl, settings, log_settings)
    loadgen.DestroyQSL(qsl)
    loadgen.DestroySUT(sut)
    harness.save()


if __name__ == "__main__":
    cases = Path(sys.argv[1])
    for name, case in json.loads(cases.read_text()).items():
        (cases.parent / name).mkdir()
        run(case, cases.parent / name)
