"""On a cluster of separate processes, on loopback."""

import os
import socket

import numpy as np
import pytest
from support import assert_same, assert_same_quantized, run_command, spread_values

import fp8ref as fp
from fp8ref.formats import Mode, named_formats

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_arrays(client):
    x, seeded = spread_values((9, 70), specials=True), {"rounding": "stochastic", "rng": 5}
    lazy, custom = da.from_array(x, (4, 27)), fp.Format(3, 3, 2)
    for fmt, function in ((custom, fp.encode), ("e4m3", fp.astype), ("e2m1", fp.fake_quantize)):
        got = function(lazy, fmt, **seeded).compute(scheduler=client)
        assert_same(got, function(x, fmt, **seeded))
    for scheme in ("nvfp4", "mxfp8"):
        q, expected = (fp.quantize(array, scheme, **seeded) for array in (lazy, x))
        assert_same_quantized(q.compute(scheduler=client), expected)
        assert_same(fp.matmul(q, q.T).compute(scheduler=client), fp.matmul(expected, expected.T))


@pytest.mark.parametrize("fmt", [f for f in named_formats() if f.dtype and f.bits <= 16], ids=str)
def test_every_type_crosses_between_processes(client, fmt):
    x = np.linspace(1, 6, 64, dtype=np.float32).reshape(8, 8)
    lazy, typed = fp.astype(da.from_array(x, 2), fmt), fp.astype(x, fmt)
    assert_same(client.compute(lazy).result(timeout=60), typed)
    assert_same(client.compute(fp.matmul(lazy, lazy)).result(timeout=60), fp.matmul(typed, typed))


def test_conform(client):
    here = os.getpid()

    def truncating_elsewhere(x, name):
        assert os.getpid() != here
        return fp.encode(x, name, rounding="toward_zero")

    report = fp.conform(truncating_elsewhere, ["e4m3", "e5m2"], client=client)
    assert not report.passed
    assert report == fp.conform(
        lambda x, name: fp.encode(x, name, rounding="toward_zero"), ["e4m3", "e5m2"]
    )
    with pytest.raises(ValueError, match="raised ZeroDivisionError"):
        fp.conform(lambda x, name: 1 / 0, ["e4m3"], client=client)


def test_conform_from_the_command_line(client):
    command = "conform ml_dtypes --format e4m3 --format e2m1"
    there, here = map(run_command, (f"{command} --scheduler {client.scheduler.address}", command))
    assert (there.exit_code, there.stdout) == (here.exit_code, here.stdout)
    assert "casts give wrong results" in there.stdout


def test_exhaustive_sweeps(client, monkeypatch):
    modes = [Mode(), Mode("to_odd", True)]
    monkeypatch.setattr("fp8ref.verification.selftest.tabled_modes", lambda: modes)
    # Workers are other processes, so they still have it.
    monkeypatch.delattr("fp8ref.verification.selftest.check_every_input")
    quick = fp.selftest(formats=[fp.get_format("e4m3")]).cases
    result = run_command(
        f"selftest --exhaustive --format e4m3 --scheduler {client.scheduler.address}"
    )
    assert f"passed: {quick + 2 * 2**32:,} cases" in result.stdout
    assert f"swept on {fp.active_target()}" in result.stdout


def test_a_scheduler_that_is_not_there():
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        result = run_command(f"conform ml_dtypes --scheduler 127.0.0.1:{closed.getsockname()[1]}")
    assert result.exit_code == 2
    assert "connect to tcp://127.0.0.1" in result.output


def test_bad_requests(client):
    with pytest.raises(ValueError, match="only the exhaustive"):
        fp.selftest(client=client)
    with pytest.raises(TypeError, match="must be a dask"):
        fp.conform("ml_dtypes", client=np.pi)
