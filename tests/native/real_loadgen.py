"""Has the real LoadGen log two samples: real_loadgen.py FOLDER plain|tokens."""

import ctypes
import sys
from pathlib import Path

import mlperf_loadgen as loadgen


def run(folder, *, tokens):
    data = ctypes.create_string_buffer(b"\x01\xab")

    def issue(samples):
        for sample in samples:
            if tokens:
                loadgen.FirstTokenComplete(
                    [loadgen.QuerySampleResponse(sample.id, ctypes.addressof(data), 1)]
                )
            loadgen.QuerySamplesComplete(
                [loadgen.QuerySampleResponse(sample.id, ctypes.addressof(data), 2, 3)]
            )

    settings, logging = loadgen.TestSettings(), loadgen.LogSettings()
    settings.scenario, settings.mode = loadgen.TestScenario.SingleStream, loadgen.TestMode.AccuracyOnly
    settings.use_token_latencies = tokens
    logging.log_output.outdir, logging.enable_trace = str(folder), True
    folder.mkdir()
    system = loadgen.ConstructSUT(issue, lambda: None)
    library = loadgen.ConstructQSL(2, 2, lambda _: None, lambda _: None)
    loadgen.StartTestWithLogSettings(system, library, settings, logging)
    loadgen.DestroyQSL(library)
    loadgen.DestroySUT(system)


run(Path(sys.argv[1]), tokens=sys.argv[2] == "tokens")
