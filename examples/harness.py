"""A small MLPerf harness. It runs on MLCommons' LoadGen and, unchanged, on npubench:

python examples/harness.py --scenario Server
python -m npubench.loadgen.mlperf examples/harness.py --scenario Server
"""

import argparse
import queue
import threading
from pathlib import Path

import mlperf_loadgen as lg
import numpy as np

SAMPLES = 256


class Classifier:
    """One matrix product, answered from a worker thread."""

    def __init__(self) -> None:
        self.weights = np.random.default_rng(0).standard_normal((512, 100), dtype=np.float32)
        self.inputs: dict[int, np.ndarray] = {}
        self.waiting: queue.SimpleQueue[lg.QuerySample] = queue.SimpleQueue()
        threading.Thread(target=self.work, daemon=True).start()

    def load(self, indices: list[int]) -> None:
        for index in indices:
            self.inputs[index] = np.random.default_rng(index).standard_normal(512, dtype=np.float32)

    def unload(self, indices: list[int]) -> None:
        self.inputs.clear()

    def issue(self, samples: list[lg.QuerySample]) -> None:
        for sample in samples:
            self.waiting.put(sample)

    def flush(self) -> None:
        """Nothing waits for a batch to fill."""

    def work(self) -> None:
        while True:
            sample = self.waiting.get()
            label = np.array([np.argmax(self.inputs[sample.index] @ self.weights)], dtype=np.int32)
            lg.QuerySamplesComplete([lg.QuerySampleResponse(sample.id, label.ctypes.data, label.nbytes)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a toy classifier under MLPerf's rules.")
    parser.add_argument("--scenario", choices=list(lg.TestScenario.__members__), default="SingleStream")
    parser.add_argument("--accuracy", action="store_true", help="log every answer in place of timing them")
    parser.add_argument("--user-conf", help="a user.conf, applied after MLPerf's ten-minute defaults")
    parser.add_argument("--out", type=Path, default=Path("mlperf-logs"))
    arguments = parser.parse_args()

    settings = lg.TestSettings()
    settings.scenario = getattr(lg.TestScenario, arguments.scenario)
    settings.mode = lg.TestMode.AccuracyOnly if arguments.accuracy else lg.TestMode.PerformanceOnly
    settings.min_duration_ms = 1000
    settings.min_query_count = 1000
    settings.single_stream_expected_latency_ns = 10_000
    settings.multi_stream_expected_latency_ns = 50_000
    settings.server_target_qps = 1000
    settings.offline_expected_qps = 300_000
    if arguments.user_conf:
        settings.FromConfig(arguments.user_conf, "classifier", arguments.scenario)

    arguments.out.mkdir(parents=True, exist_ok=True)
    log_settings = lg.LogSettings()
    log_settings.log_output.outdir = str(arguments.out)
    log_settings.log_output.copy_summary_to_stdout = True
    log_settings.enable_trace = False

    classifier = Classifier()
    sut = lg.ConstructSUT(classifier.issue, classifier.flush)
    qsl = lg.ConstructQSL(SAMPLES, SAMPLES, classifier.load, classifier.unload)
    lg.StartTestWithLogSettings(sut, qsl, settings, log_settings)
    lg.DestroyQSL(qsl)
    lg.DestroySUT(sut)


if __name__ == "__main__":
    main()
