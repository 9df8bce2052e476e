"""Sweeps over any option: their points, memory and choice, the safe rate, and what is made from them."""

import csv
import gc
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import npubench
from npubench.cli.render.cells import fitted_apart
from npubench.loadgen.config import read_experiment
from npubench.loadgen.experiments.choice import choose, frontier
from npubench.loadgen.experiments.peak.safe import hardest
from npubench.loadgen.experiments.stored import Stored

FEW = ("--max-queries", "70", "--warmup", "0")
OFFLINE = ("resnet18", "--scenario", "offline", "--duration", "200ms")


def sweep(command, *arguments, out="out", code=0):
    done = command("run", *arguments, "--out", out, "--json")
    assert done.returncode == code, done.stdout + done.stderr
    return json.loads(done.stdout)


def save_model(path, width=4):
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "g",
        [helper.make_tensor_value_info("x", real, ["n", "length", 4])],
        [helper.make_tensor_value_info("y", real, ["n", "length", width])],
        [onnx.numpy_helper.from_array(np.ones((4, width), np.float32), "w")],
    )
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


@pytest.mark.parametrize(
    ("options", "folders"),
    [
        ({"precision": "fp16,int8"}, "precision-fp16 precision-int8"),
        ({"device": "sim:310P3:0,1,sim:910B3"}, "device-sim-310P3-0x1 device-sim-910B3"),
        ({"device": "sim:310P3:0,1", "qps": "1,2.5"}, "qps-1 qps-2.5"),
        ({"batch": "1,2", "batch_wait": "0,1.5ms"}, "batch-1 batch-2_batch-wait-0 batch-2_batch-wait-1.5ms"),
        ({"shape": ["a:1,8", "b:1,2", "a:1,16"]}, "shape-a-1x8-b-1x2 shape-a-1x16-b-1x2"),
        ({"shape": "a:1,8,a:1,16"}, "shape-a-1x8 shape-a-1x16"),
        ({"shape": [{"a": [8], "b": [8]}, {"a": [9], "b": [9]}]}, "shape-a-8-b-8 shape-a-9-b-9"),
        ({"target": "resnet18,x/m.onnx"}, "target-resnet18 target-m.onnx"),
        (
            {"target": ["../m.onnx", "b/M.onnx", "$(a,b).onnx"]},
            "target-1-m.onnx target-2-M.onnx target-3-a-b-.onnx",
        ),
        ({"target": "a,b.onnx", "batch": [1, 2]}, "batch-1 batch-2"),
        (
            {"device": "cpu,ascend", "threads": "1,2"},
            "device-cpu_threads-1 device-cpu_threads-2 device-ascend",
        ),
    ],
)
def test_lists_make_points_with_safe_and_distinct_folders(options, folders):
    assert list(read_experiment({"qps": 10, **options}).parts) == folders.split()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--device sim,cpu", "cannot mix"),
        ("--precision fp16,float16", "twice"),
        ("--threads 1,2", "--threads has no effect"),
        ("--qps 9 --batch-wait 1ms,2ms", "without a --batch"),
        ("--shape a:1 --shape a:2 --shape a:3 --shape b:1 --shape b:2", "one for every point"),
        ("--memory-budget 1GiB", "without a list"),
        ("resnet18 missing.onnx", "missing.onnx"),
        ("resnet18 --device sim,sim:nothing", "nothing"),
        ("a.py:f b.py:f", "only URLs or models"),
    ],
)
def test_a_bad_list_is_refused_before_anything_runs(command, arguments, words):
    done = command("run", *arguments.split(), "--out", "out")
    assert (done.returncode, Path("out").exists()) == (2, False)
    assert words in done.stderr


def test_models_shapes_and_threads_reach_the_system(command, monkeypatch):
    import onnxruntime

    save_model("conf/a.onnx")
    save_model("conf/b.onnx", 8)
    command.write("conf/run.yaml", "target: [a.onnx, b.onnx]\nshape: ['x:1,2,4', 'x:1,3,4']\ndevice: cpu\n")
    threads, usual = [], onnxruntime.InferenceSession

    def session(source, options, **others):
        threads.append(options.intra_op_num_threads)
        return usual(source, options, **others)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    runs = sweep(command, "--config", "conf/run.yaml", "--threads", "1,3", *FEW)["runs"]
    assert threads == [1, 3] * 4
    assert [run["settings"]["shape"]["x"][1] for run in runs] == [2, 2, 3, 3] * 2
    assert len({run["system"]["model_hash"] for run in runs}) >= 2
    assert all(run["memory_kind"] == "host" and run["memory_bytes"] > 10**7 for run in runs)
    sweep(command, "null", *FEW, "--repeat", "2")
    assert not list(Path("out").glob("target-*"))


def test_a_points_memory_does_not_hold_an_earlier_points_peak(tmp_path):
    def infer(samples):
        if isinstance(samples, list) and len(samples) > 2:
            np.ones(200 * 2**20, np.uint8)
        return samples

    large, small = npubench.run(
        infer, scenario="offline", batch=[4, 2], max_queries=8, warmup=0, out=tmp_path / "o"
    ).runs
    assert large.memory_bytes - small.memory_bytes > 150 * 2**20


def test_the_first_points_memory_does_not_hold_garbage(tmp_path):
    garbage = [np.ones(200 * 2**20, np.uint8)]
    garbage.append(garbage)
    gc.collect()  # it is now old, so only a full collection will free it
    del garbage
    first, second = npubench.run(
        lambda samples: samples, scenario="offline", batch=[4, 2], max_queries=8, warmup=0, out=tmp_path / "o"
    ).runs
    assert abs(first.memory_bytes - second.memory_bytes) < 100 * 2**20


def test_device_memory_is_what_allocator_stats_finds_and_the_budget_limits_the_choice(command):
    free = sweep(command, *OFFLINE, "--batch", "1,16")
    small, large = (run["memory_bytes"] for run in free["runs"])
    stats = json.loads(command("allocator-stats", "out/batch-16", "--json").stdout)
    assert (free["best"], free["frontier"], large) == (1, [0, 1], stats["recorded_peak_reserved_bytes"])
    assert sweep(command, *OFFLINE, "--batch", "1,16", "--memory-budget", f"{small}B")["best"] == 0
    none = sweep(command, *OFFLINE, "--batch", "1,16", "--memory-budget", f"{small - 1}B", code=1)
    assert none["best"] is None
    assert "the smallest, batch-1," in none["reasons"][0]


def test_each_chips_caveat_names_it(command):
    shown = command("run", *OFFLINE, "--device", "sim:310P3,sim:910B3").stdout
    assert "310P3 at fp16; median error" in shown and "910B3 at fp16; uncalibrated" in shown


def test_more_copies_of_a_model_do_not_win_a_tie(command):
    result = sweep(command, *OFFLINE, "--batch", "8", "--streams", "4,2")
    assert result["runs"][0]["throughput"] == pytest.approx(result["runs"][1]["throughput"], rel=0.01)
    assert (result["best"], result["ties"], result["frontier"]) == (1, [0], [1])


def point(rate, memory, tail=1, clock="virtual", repeats=(), **settings):
    document = {
        "verdict": "VALID",
        "scenario": "Server" if settings else "Offline",
        "score": None,
        "system": {},
    }
    document |= {
        "throughput": rate,
        "memory_bytes": memory,
        "memory_kind": "device",
        "latency_ns": {"p99": tail},
    }
    document["settings"] = {"clock": clock, **settings}
    runs = [document | {"throughput": each} for each in repeats]
    return Stored(document | ({"repeat": len(runs), "runs": runs} if runs else {}))


@pytest.mark.parametrize(
    ("points", "best", "edge"),
    [
        ([point(100, 4), point(98, 1), point(90, 2)], 0, [0, 1]),
        ([point(100, 4, clock="real"), point(98, 1, clock="real")], 1, [1]),
        ([point(100, 4, repeats=[96, 100, 104]), point(95, 1, repeats=[92, 95, 98])], 1, [1]),
        ([point(100, 4, repeats=[100, 100, 101]), point(95, 1, repeats=[95, 95, 96])], 0, [0, 1]),
        ([point(9, 4, tail=2, qps=9), point(9, 1, tail=5, qps=9)], 0, [0, 1]),
        ([point(9, 4, tail=2, qps=9, latency_ns=6), point(9, 1, tail=5, qps=9, latency_ns=6)], 1, [0, 1]),
    ],
)
def test_the_cheapest_wins_only_within_noise(points, best, edge):
    assert choose(points, range(len(points))).best == best
    assert frontier(points, best) == edge


def test_the_safe_rate_holds_on_fresh_seeds_where_the_peak_does_not(tmp_path):
    options = {"duration": "1s", "latency": "5ms", "trace": False, "out": tmp_path / "run"}
    found = npubench.run("resnet18", mode="find-peak", **options)

    def failures(qps):
        return sum(bool(npubench.run("resnet18", qps=qps, seed=n, **options).reasons) for n in range(1, 21))

    assert found.safe_qps > 0.7 * found.peak_qps
    assert failures(found.safe_qps) <= 1 < failures(found.peak_qps)


@pytest.mark.slow
def test_the_safe_rate_of_even_arrivals_allows_for_the_systems_own_chance(tmp_path):
    options = {"arrivals": "even", "jitter": "10%", "latency": "2.5ms", "duration": "1s", "trace": False}
    options["out"] = tmp_path / "run"
    found = npubench.run(mode="find-peak", **options)
    assert 0.9 * found.peak_qps < found.safe_qps < 0.99 * found.peak_qps
    assert sum(bool(npubench.run(qps=found.safe_qps, seed=n, **options).reasons) for n in range(1, 21)) <= 1


def test_the_seeds_that_stand_for_all_in_real_time_make_the_longest_queues(tmp_path):
    options = {"qps": 1350, "max_queries": 500, "trace": False, "out": tmp_path / "run"}
    longest = {seed: npubench.run(seed=seed, **options).latency_ns["max"] for seed in range(12)}
    capacity = npubench.run(scenario="offline", duration="1s", out=options["out"]).throughput
    assert hardest(list(longest), 500, 1350 / capacity) == sorted(longest, key=longest.get, reverse=True)[:2]


def test_the_page_and_the_table_are_made_again_from_a_moved_folder(command):
    files = ("--markdown", "a.md", "--csv", "a.csv")
    arguments = ("resnet18", "--duration", "1s", "--qps", "100,200", "--latency", "9ms", "--percentile", "98")
    result = sweep(command, *arguments, *files)
    page = Path("a.md").read_text()
    assert result["about"]["started"][:10] in page.replace("\\", "")
    again = sweep(command, *shlex.split(result["about"]["command"])[2:], out="again")
    assert again["latency_ns"] == result["latency_ns"]
    shutil.move("out", "moved")
    assert command("report", "moved", "--markdown", "b.md", "--csv", "b.csv").returncode == 0
    assert Path("b.md").read_text().replace("moved/", "out/").replace("moved", "out") == page
    assert Path("b.csv").read_text() == Path("a.csv").read_text()
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [(row["qps"], row["best"]) for row in rows] == [("100.0", "false"), ("200.0", "true")]
    assert int(rows[1]["latency_p98_ns"]) == result["tail"]["latency_ns"]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "sweep": 3}', '{"format": 1, "repeat": 2}'])
def test_report_refuses_a_damaged_result(command, text):
    command.write("out/result.json", text)
    assert command("report", "out").returncode == 2


def test_the_command_shows_no_secret():
    options = {"api_key_env": "sk_typed_by_mistake", "extra_body": {"token": "hidden"}, "concurrency": [1, 2]}
    command = read_experiment({"target": "http://127.0.0.1:9/v1", **options}).about["command"]
    assert (
        command == "npubench run http://127.0.0.1:9/v1 --concurrency 1,2 --api-key-env ... --extra-body ..."
    )


def test_a_models_name_stays_text_in_the_csv(command):
    names = ["=1+1,x.onnx", 'a";@b.onnx']
    for name in names:
        save_model(name)
    sweep(command, *names, "--shape", "x:1,2,4", *FEW, "--csv", "t.csv")
    rows = csv.DictReader(Path("t.csv").read_text().splitlines())
    assert [row["target"] for row in rows] == ["'=1+1,x.onnx", "a\";'@b.onnx"]


@pytest.mark.parametrize(
    "lists",
    [
        "{0}/a.onnx {0}/b.onnx --shape x:1,2,4",
        "{0}/a.onnx --shape x:1,2,4 --shape x:1,3,4",
        "{0}/a.onnx --shape x:1,2,4 --precision fp16,fp32",
        "{0}/a.onnx --shape x:1,2,4 --concurrency 2 --batch 2 --batch-wait 0,1ms",
    ],
)
def test_compare_pairs_the_points_of_any_list(command, lists):
    for side in ("base", "new"):
        save_model(f"{side}-models/a.onnx")
        save_model(f"{side}-models/b.onnx", 8)
        sweep(command, *lists.format(f"{side}-models").split(), *FEW, out=side)
    done = command("compare", "base", "new", "--json")
    assert len(json.loads(done.stdout)["points"]) == 2, done.stdout


def test_allocator_stats_takes_a_runs_options_and_names_the_largest_weights(command):
    def stats(*arguments):
        return json.loads(command("allocator-stats", *arguments, "--json").stdout)

    half = stats("resnet18")
    command.write("run.yaml", "target: resnet18\nprecision: fp32\ndevice: sim:910B3\nqps: 9\n")
    full = stats("--config", "run.yaml")
    assert (half["weights"][0]["size_bytes"], full["weights"][0]["size_bytes"]) == (
        512 * 512 * 18,
        512 * 512 * 36,
    )
    assert "910B3" in full["inferred"][0]
    assert stats("resnet18", "--streams", "2")["peak_live_bytes"] == 2 * half["peak_live_bytes"]
    assert half["weights"][0]["name"] in command("allocator-stats", "resnet18").stdout


@pytest.mark.parametrize("room", [6, 12, 24])
def test_shortened_names_stay_distinct(room):
    names = [f"/model/encoder/layer.{n}/attention/{part}/dense/MatMul" for n in (1, 2, 11) for part in "qk"]
    short = fitted_apart(names, room)
    assert len(set(short.values())) == len(names)
    assert {len(each) for each in short.values()} == {room}


def test_a_score_above_the_tables_percentile_says_why(command):
    assert "margin for chance" in command("run", "resnet18", *FEW, "--jitter", "20%").stdout
    assert "margin for chance" not in command("run", "resnet18", *FEW).stdout
