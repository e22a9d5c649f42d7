"""The CUDA source, compiled as C++ over tf_ops/testing/emulator and run under sanitizers."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest
import tensorflow as tf

from benchmarks.cuda import build, cases, timing
from benchmarks.cuda.reference import difference, expected
from benchmarks.cuda.runner import run
from pointnet2_tf import ops

pytestmark = pytest.mark.skipif(not shutil.which(build.CXX[0]), reason="needs a C++ compiler")

# Between them, the two also take both sides of every test of the architecture.
BUILDS = {
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D__CUDA_ARCH__=750"],
    "thread": ["-fsanitize=thread", "-D__CUDA_ARCH__=900"],
}
CALLS = {call.name: call for call in cases.small_cases()}


@pytest.fixture(scope="module", autouse=True)
def stop_at_first_race():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TSAN_OPTIONS", "halt_on_error=1")
        yield


@pytest.fixture(scope="module", params=BUILDS)
def runner(request, tmp_path_factory):
    return build.build_for_emulator(tmp_path_factory.mktemp(request.param), BUILDS[request.param])


@pytest.fixture(scope="module")
def results(runner):
    answers, log = run([runner], list(CALLS.values()))
    return {name: answer.outputs for name, answer in zip(CALLS, answers, strict=True)}, log


def faults(calls, outputs, wanted):
    return [fault for triple in zip(calls, outputs, wanted, strict=True) if (fault := difference(*triple))]


def on_the_cpu(call):
    *_, rows, k = call.sizes
    xyz, lengths, queries, _ = call.inputs
    if call.op == "sample":
        return [ops.farthest_point_sample(rows, xyz, lengths)]
    if call.op == "ball":
        return ops.query_ball_point(call.radius, k, xyz, queries, lengths)
    if call.op == "nearest":
        return ops.knn_point(k, xyz, queries, lengths)[::-1]
    idx, weight, points, rows_grad = (None if array is None else tf.constant(array) for array in call.inputs)
    if call.op == "dot" and weight is None:
        weight = tf.ones(idx.shape)
    with tf.GradientTape() as tape:
        source = weight if call.op == "dot" else points
        tape.watch(source)
        rows = ops.gather_point(points, idx[..., 0]) if weight is None else ops.three_interpolate(points, idx, weight)
    return [rows if call.op == "gather" else tape.gradient(rows, source, rows_grad)]


def test_kernels_match_the_oracle(results):
    assert faults(CALLS.values(), results[0].values(), map(expected, CALLS.values())) == []


def test_kernels_match_the_cpu_kernels(results):
    # On a CPU a bad index is an error.
    calls = [call for call in CALLS.values() if not re.match(r"(gather|scatter|dot)/(bad|no-points)", call.name)]
    with ops.use_backend("native"), tf.device("CPU"):
        wanted = [[output.numpy() for output in on_the_cpu(call)] for call in calls]
    assert faults(calls, [results[0][call.name] for call in calls], wanted) == []


def test_the_cases_reach_every_kernel(runner, results):
    symbols = subprocess.run(["nm", "-C", runner], capture_output=True, text=True, check=True).stdout
    kernels = dict(re.findall(r"^(\w+) [tTW] .*::(\w+Kernel(?:<.*>)?)\(pointnet2::Place, .*\)$", symbols, re.M))
    assert len(kernels) >= 20
    launched = set(re.findall(r"launch (\w+)", results[1]))
    assert [name for address, name in kernels.items() if address not in launched] == []
    assert len(set(re.findall(r"launch (\w+) together", results[1]))) >= 3


def test_sampling_does_without_a_team_that_is_refused(runner, monkeypatch):
    monkeypatch.setenv("EMULATOR_REFUSES_TEAMS", "1")
    call = CALLS["sample/team"]
    (answer,), log = run([runner], [call])
    assert "together" not in log
    assert difference(call, answer.outputs, expected(call)) is None


def test_nothing_is_launched_without_scratch_memory(runner):
    names = ["sample/team", "sample/8d", "scatter/features-k3"]
    _, log = run([runner], [replace(CALLS[name], mode="starved") for name in names])
    assert "launch" not in log


@pytest.mark.parametrize("runner", ["address"], indirect=True)
def test_the_benchmarks_baselines_match_the_oracle(runner):
    calls = list(timing.workloads(runner, batch=1, points=40, centres=4, radius=0.9))
    answers, _ = run([runner], [replace(call, mode="textbook") for call in calls])
    assert faults(calls, [answer.outputs for answer in answers], map(expected, calls)) == []
