"""The API's surface, against MLCommons' own module."""

import copy
import inspect
import pickle
from pathlib import Path

import mlperf_loadgen as real
import numpy as np
import pytest
from harness_kit import complete, log_settings, nothing, quick

from npubench.loadgen import mlperf as lg

ENUMS = ["TestScenario", "TestMode", "LoggingMode"]
STRUCTS = ["TestSettings", "LogSettings", "LogOutputSettings", "QuerySample", "QuerySampleResponse"]
VALUES = [0, 1, 2, -1, True, 2**31, 2**63 - 1, 2**64 - 1, 2**64, 10**400, 1.0, 0.5, -0.5, float("inf")]
VALUES += [None, "", "1", b"1", [], np.int32(3), np.uint64(2**63), np.float64(3)]


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def fields_of(name):
    return sorted(public(getattr(real, name)) - {"FromConfig"})


def outcome(action):
    try:
        result = action()
    except Exception as error:
        return type(error)
    return type(result).__name__, repr(result)


def test_it_has_exactly_loadgens_names():
    assert set(lg.__all__) == public(real)
    assert public(lg) >= public(real)


@pytest.mark.parametrize("name", STRUCTS)
def test_fields_and_defaults(name):
    ours, theirs = getattr(lg, name)(), getattr(real, name)()
    assert public(ours) == public(theirs)
    for field in set(fields_of(name)) - {"log_output"}:
        assert repr(getattr(ours, field)) == repr(getattr(theirs, field)), field
    with pytest.raises(AttributeError):
        ours.target_qps = 1


@pytest.mark.parametrize("name", STRUCTS)
def test_fields_take_and_refuse_the_same_values(name):
    def assign(api, field, value):
        struct = getattr(api, name)()
        setattr(struct, field, value)
        return getattr(struct, field)

    for field in fields_of(name):
        for value in VALUES:
            expected = outcome(lambda: assign(real, field, value))  # noqa: B023
            assert outcome(lambda: assign(lg, field, value)) == expected, (field, value)  # noqa: B023


@pytest.mark.parametrize("name", ENUMS)
def test_enum_members(name):
    def facts(api):
        members = getattr(api, name).__members__.items()
        return [
            (key, m.name, m.value, int(m), hash(m), str(m), repr(m), f"{m}", bool(m)) for key, m in members
        ]

    assert facts(lg) == facts(real)


@pytest.mark.parametrize(
    "expression",
    [
        "api.TestScenario(2)",
        "api.TestScenario(np.int64(3))",
        "api.TestScenario(api.TestScenario.Server)",
        "api.TestScenario('Server')",
        "api.TestScenario.Server == 2",
        "api.TestScenario.Server == api.TestScenario(2)",
        "api.TestScenario.Server == api.TestMode(2)",
        "api.TestScenario.Server < api.TestScenario.Offline",
        "'abcd'[api.TestScenario.Server]",
        "{api.TestScenario.Server: 1}[api.TestScenario(2)]",
        "pickle.loads(pickle.dumps(api.TestMode.AccuracyOnly))",
        "setattr(api.TestSettings(), 'scenario', api.TestMode(2))",
        "api.TestSettings(1)",
        "api.LogSettings(1)",
        "api.QuerySample(1)",
        "api.QuerySample(id=1, index=2)",
        "api.QuerySample(1, 2).index",
        "api.QuerySample(-1, 2)",
        "api.QuerySampleResponse(1, 2)",
        "api.QuerySampleResponse(1, 2, 3).n_tokens",
        "api.QuerySampleResponse(1, 2, 3, 4).n_tokens",
        "api.QuerySampleResponse(1, 2, 3, n_tokens=4)",
        "api.QuerySampleResponse(np.uint64(1), np.int64(2), np.int32(3), np.int64(4)).size",
        "api.QuerySampleResponse(1, 2, 3.0)",
        "api.ConstructSUT(1, 2)",
        "api.ConstructSUT(issue=print, flush=print)",
        "api.ConstructQSL(-1, 1, print, print)",
        "api.ConstructQSL(1.0, 1, print, print)",
        "type(api.ConstructQSL(np.int64(1), 1, None, None))",
        "api.DestroySUT(api.ConstructSUT(print, None))",
        "api.DestroyFastSUT(api.ConstructFastSUT(print, print))",
        "api.DestroyQDL(api.ConstructQDL(print, print, str))",
        "api.DestroyQSL('1')",
        "api.StartTest(1, 2, None, 3)",
        "api.QuerySamplesComplete(r for r in [])",
        "api.TestSettings().FromConfig('user.conf', 'bert', api.TestScenario.Server)",
        "api.TestSettings().FromConfig(path='', model='bert', scenario='Server', conf_type=0)",
        "type(api.VectorQuerySample()).__name__",
    ],
)
def test_expressions_agree(expression):
    def value(api):
        return outcome(lambda: eval(expression, {"api": api, "np": np, "pickle": pickle}))

    assert value(lg) == value(real)


@pytest.mark.parametrize("name", ["StartTest", "StartTestWithLogSettings"])
def test_keyword_names(name):
    signature = getattr(real, name).__doc__.partition("(")[2].partition(") ->")[0]
    expected = [parameter.partition(":")[0] for parameter in signature.split(", ")]
    assert list(inspect.signature(getattr(lg, name)).parameters) == expected


@pytest.mark.parametrize("api", [real, lg])
def test_log_output_is_read_by_reference_and_assigned_by_value(api):
    settings, output = api.LogSettings(), api.LogOutputSettings()
    settings.log_output = output
    output.outdir = "elsewhere"
    settings.log_output.prefix = "mine_"
    assert (settings.log_output.outdir, settings.log_output.prefix) == (".", "mine_")


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickling(protocol):
    def through_pickle(value):
        return pickle.loads(pickle.dumps(value, protocol))

    sample = through_pickle(lg.QuerySample(2**64 - 1, 7))
    assert (type(sample), sample.id, sample.index) == (lg.QuerySample, 2**64 - 1, 7)
    response = through_pickle(lg.QuerySampleResponse(1, 2, 3, 4))
    assert (response.id, response.data, response.size, response.n_tokens) == (1, 2, 3, 4)
    assert repr(through_pickle(quick("Server"))) == repr(quick("Server"))
    assert through_pickle(log_settings("logs")).log_output.outdir == "logs"


def test_a_copy_of_settings_is_independent():
    settings = quick()
    other = copy.copy(settings)
    other.min_query_count = 7
    assert settings.min_query_count == 100


def test_a_type_error_names_the_field():
    with pytest.raises(TypeError, match=r"min_duration_ms must be an int .* not 1\.5"):
        lg.TestSettings().min_duration_ms = 1.5


def test_stale_and_swapped_handles_are_refused():
    sut, qsl = lg.ConstructSUT(complete, nothing), lg.ConstructQSL(1, 1, nothing, nothing)
    with pytest.raises(ValueError, match="not a handle from ConstructSUT"):
        lg.StartTest(qsl, sut, quick())
    lg.DestroyQSL(qsl)
    with pytest.raises(ValueError, match="ConstructQSL, or it has been destroyed"):
        lg.StartTest(sut, qsl, quick())
    with pytest.raises(ValueError, match="destroyed"):
        lg.DestroyQSL(qsl)
    assert list(Path().iterdir()) == []


def test_it_runs_without_the_heavy_packages(harness):
    done = harness("""
        start(quick())
        print(sorted({"numpy", "typer", "rich", "yaml"} & set(sys.modules)))
    """).finish()
    assert (done.stdout, done.stderr) == ("[]\n", "")
