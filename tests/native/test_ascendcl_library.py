"""The simulated AscendCL, called by its exported names without any of npubench's own loader."""

import ctypes
import os
import re
import subprocess
import sys
from ctypes import byref, c_char, c_char_p, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

import numpy as np
import pytest

from npubench.native import _core
from npubench.native.sim.stand_in import StandIn, Tensor

MARKER = "npubench_simulated_ascendcl"
TABLE = set(
    re.findall(r"X\([^,]+, (acl\w+),", (Path(__file__).parents[2] / "native/runtime/acl.h").read_text())
)
PROFILING = (
    set(
        re.findall(r"X\([^,]+, (acl\w+),", (Path(__file__).parents[2] / "native/prof/acl_prof.h").read_text())
    )
    - TABLE
)


class Dims(ctypes.Structure):
    _fields_ = (("name", c_char * 128), ("count", c_size_t), ("dims", c_int64 * 128))


def exported(path):
    listing = subprocess.run(["nm", "-D", "--defined-only", path], capture_output=True, text=True, check=True)
    return {line.split()[-1] for line in listing.stdout.splitlines()}


def test_the_libraries_export_the_table_and_the_marker_and_the_extension_neither(ascendcl_libraries):
    old, runtime, models = (
        exported(ascendcl_libraries / f"lib{n}.so") for n in ("ascendcl", "acl_rt", "acl_mdl")
    )
    profiler, dump = (exported(ascendcl_libraries / f"lib{n}.so") for n in ("msprofiler", "ascend_dump"))
    assert runtime | models | profiler | dump == TABLE | PROFILING | {MARKER}
    assert runtime & models == {MARKER}
    assert old - PROFILING == TABLE - {"aclsysGetVersionStr"} | {MARKER}
    assert not exported(_core.__file__) & (TABLE | PROFILING | {MARKER})


def in_new_process(fake_cann, code, layout="old", **settings):
    """`code` prints through `show`, and finds each of the install's functions in `acl`."""
    prelude = f"""
from ctypes import *
import glob
for path in glob.glob({str(fake_cann.homes[layout])!r} + "/lib64/liba*.so"): CDLL(path, RTLD_GLOBAL)
acl, out, show = CDLL(None), c_void_p(), print
"""
    env = os.environ | fake_cann.env(layout, **settings)
    return subprocess.run(
        [sys.executable, "-S", "-c", prelude + code], env=env, capture_output=True, text=True
    )


@pytest.mark.parametrize("layout", ["old", "new"])
def test_the_report_has_calls_misuse_and_leaks(fake_cann, layout):
    code = "acl.aclInit(None); acl.aclrtSetDevice(5); acl.aclrtSetDevice(0); acl.aclmdlCreateDataset()"
    assert in_new_process(fake_cann, code, layout).returncode == 0
    report = fake_cann.report()
    assert report.calls == ["aclInit", "aclrtSetDevice", "aclrtSetDevice", "aclmdlCreateDataset"]
    assert report.refused == ["aclrtSetDevice 107001 refused there is no device 5 among 2"]
    assert report.left == 2


@pytest.mark.parametrize(
    ("settings", "statuses"),
    [
        ({}, [0, 0, 0, 0]),
        ({"devices": 1}, [0, 0, 107001, 0]),
        ({"memory": 100}, [0, 0, 0, 207001]),
        ({"broken": "stub"}, [100039] * 4),
        ({"broken": "no-driver"}, [507899] * 4),
        ({"fail": "*:4"}, [0, 0, 0, 507899]),
        ({"fail": "aclrtSetDevice:2:507033"}, [0, 0, 507033, 0]),
        ({"fail": "aclrtSetDevice"}, [0, 507899, 507899, 107002]),
    ],
)
def test_settings(fake_cann, settings, statuses):
    code = """show(acl.aclInit(None), acl.aclrtSetDevice(0), acl.aclrtSetDevice(1),
                   acl.aclrtMalloc(byref(out), c_size_t(100), 0))"""
    assert in_new_process(fake_cann, code, **settings).stdout.split() == list(map(str, statuses))


@pytest.mark.parametrize(
    "settings",
    [{"devices": 65}, {"memory": "1GiB"}, {"broken": "yes"}, {"fail": "aclNothing"}, {"fail": "*:1:0"}],
)
def test_a_mistyped_setting_cannot_pass_unnoticed(fake_cann, settings):
    done = in_new_process(fake_cann, "acl.aclInit(None)", **settings)
    assert done.returncode == 70
    assert f"NPUBENCH_ACL_{next(iter(settings)).upper()}" in done.stderr


class Card:
    """One model on one stream. Its copy of the library is its own, so it can run in this process."""

    def __init__(self, fake_cann, model):
        self.acl = acl = ctypes.CDLL(str(fake_cann.homes["old"] / "lib64/libascendcl.so"))
        self.model, self.stream = c_uint32(), c_void_p()
        self.description = self.create("aclmdlCreateDesc")
        text = model.to_bytes()
        assert acl.aclInit(None) == acl.aclrtSetDevice(0) == acl.aclrtCreateStream(byref(self.stream)) == 0
        assert acl.aclmdlLoadFromMem(text, c_size_t(len(text)), byref(self.model)) == 0
        assert acl.aclmdlGetDesc(self.description, self.model) == 0

    def create(self, name, *arguments):
        getattr(self.acl, name).restype = c_void_p
        return c_void_p(getattr(self.acl, name)(*arguments))

    def dims(self, which, index):
        dims = Dims()
        assert getattr(self.acl, f"aclmdlGet{which}Dims")(self.description, c_size_t(index), byref(dims)) == 0
        return dims.name.decode(), dims.dims[: dims.count]

    def dataset(self, count):
        dataset, addresses, size = self.create("aclmdlCreateDataset"), [], c_size_t(1 << 20)
        for _ in range(count):
            addresses.append(address := c_void_p())
            assert self.acl.aclrtMalloc(byref(address), size, 0) == 0
            assert (
                self.acl.aclmdlAddDatasetBuffer(dataset, self.create("aclCreateDataBuffer", address, size))
                == 0
            )
        return dataset, addresses

    def copy(self, array, address, kind):
        ends = (address, c_void_p(array.ctypes.data))[:: 1 if kind == 1 else -1]
        size = c_size_t(array.nbytes)
        assert self.acl.aclrtMemcpyAsync(ends[0], size, ends[1], size, kind, self.stream) == 0

    def run(self, arrays, results, choose):
        inputs, sources = self.dataset(self.acl.aclmdlGetNumInputs(self.description))
        outputs, targets = self.dataset(len(results))
        assert choose(self, inputs, arrays) == 0
        for array, address in zip(arrays, sources, strict=False):
            self.copy(array, address, 1)
        assert self.acl.aclmdlExecuteAsync(self.model, inputs, outputs, self.stream) == 0
        for array, address in zip(results, targets, strict=True):
            self.copy(array, address, 2)


def choose_nothing(card, inputs, arrays):
    return 0


def choose_batch(card, inputs, arrays):
    return card.acl.aclmdlSetDynamicBatchSize(card.model, inputs, c_size_t(2), c_size_t(len(arrays[0])))


def choose_image(card, inputs, arrays):
    return card.acl.aclmdlSetDynamicHWSize(card.model, inputs, *map(c_size_t, (2, *arrays[0].shape[1:])))


def choose_dims(card, inputs, arrays):
    axes = [axis for array in arrays for axis in array.shape]
    dims = Dims(b"", len(axes), (c_int64 * 128)(*axes))
    return card.acl.aclmdlSetInputDynamicDims(card.model, inputs, c_size_t(2), byref(dims))


def choose_shape(card, inputs, arrays):
    for index, array in enumerate(arrays):
        tensor = card.create("aclCreateTensorDesc", 0, array.ndim, array.ctypes.shape, 2)
        assert card.acl.aclmdlSetDatasetTensorDesc(inputs, tensor, c_size_t(index)) == 0
    return 0


@pytest.mark.parametrize(
    ("shape", "options", "choose", "shown", "size"),
    [
        ((2, 100, 300), {}, choose_nothing, [2, 100, 300], 240_000),
        (("n", 100, 300), {"gears": [1, 2, 4]}, choose_batch, [-1, 100, 300], 480_000),
        (
            (2, "h", "w"),
            {"gears": [(200, 300), (100, 300)], "varies": "image"},
            choose_image,
            [2, -1, -1],
            480_000,
        ),
        (
            ("n", "s", 300),
            {"gears": [(1, 8), (2, 100)], "varies": "dims"},
            choose_dims,
            [-1, -1, 300],
            240_000,
        ),
        (("n", "s", 300), {"gears": [(4, 128)], "varies": "shape"}, choose_shape, [-1, -1, 300], 0),
    ],
)
def test_every_kind_of_model_describes_itself_and_computes_what_python_predicts(
    fake_cann, shape, options, choose, shown, size
):
    dtypes = ["float32", "float16", "float64", "int8", "uint16", "int64", "bool"]
    model = StandIn(
        [Tensor("an image", "float32", shape), Tensor("mask", "uint8", (shape[0], 5))],
        [Tensor(dtype, dtype, (*shape[:2], 7)) for dtype in dtypes],
        **options,
    )
    card = Card(fake_cann, model)
    assert card.dims("Input", 0) == ("an image", shown)
    assert card.acl.aclmdlGetInputSizeByIndex(card.description, c_size_t(0)) == size
    assert card.acl.aclmdlGetInputDataType(card.description, c_size_t(1)) == 4
    last = c_size_t(card.acl.aclmdlGetNumInputs(card.description) - 1)
    name = ctypes.cast(card.create("aclmdlGetInputNameByIndex", card.description, last), c_char_p).value
    assert name == (b"mask" if choose in (choose_nothing, choose_shape) else b"ascend_mbatch_shape_data")

    random = np.random.default_rng(0)
    arrays = [random.random((2, 100, 300), np.float32), random.integers(256, size=(2, 5), dtype=np.uint8)]
    results = [np.zeros((2, 100, 7), dtype) for dtype in dtypes]
    card.run(arrays, results, choose)
    for result, expected in zip(results, model.outputs_for(arrays), strict=True):
        assert (result.shape, result.tobytes()) == (expected.shape, expected.tobytes())
    assert not np.array_equal(*results[0])
    if choose is not choose_shape:
        assert card.dims("CurOutput", 0) == ("float32", [2, 100, 7])


def test_a_hung_execution_times_out(fake_cann, monkeypatch):
    monkeypatch.setenv("NPUBENCH_ACL_HANG", "1")
    card = Card(fake_cann, StandIn([Tensor("x", "int8", ())], [Tensor("y", "int8", ())]))
    assert card.acl.aclmdlExecuteAsync(card.model, card.dataset(1)[0], card.dataset(1)[0], card.stream) == 0
    assert card.acl.aclrtSynchronizeStreamWithTimeout(card.stream, 20) == 507046
