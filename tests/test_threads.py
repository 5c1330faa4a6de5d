"""Calls from the user's threads, and Ctrl-C."""

import functools
import signal
import subprocess
import sys
import threading

import pytest
import threadpoolctl

import gregret_jax as gr
from gregret_jax._support.background import in_background
from gregret_jax._support.settings import long_call
from gregret_jax.sweeps import tasks

UNJOINED = """
import threading, jax, gregret_jax as gr

def job():
    threading.main_thread().join()
    bandit, key = gr.Gaussian([0.9, 0.1], 0.01), jax.random.key(0)
    print(gr.simulate(gr.Greedy(), bandit, horizon=9, runs=2, key=key).pulls.tolist())
    print(gr.worst_case(gr.MOSS(), gr.Identity(), arms=2, horizon=9, key=key).certified_upper < 9)
    spec = {"policies": "greedy", "instances": [0.9, 0.1], "sigma": 0.01, "horizon": 9, "runs": 8}
    gr.sweep(spec, "results")
    print(round(gr.load("results")["regret"].item(), 6))

threading.Thread(target=job).start()
"""
# Its certificate is given so many runs that it simulates for minutes, in the background.
INTERRUPTED = """
import signal, jax, gregret_jax as gr
from gregret_jax.bounds.certified import two_arms

def announced(*arguments, **keywords):
    def progress(done):
        if done:
            print("certifying", flush=True)
    return gr.simulate(*arguments, **keywords | {"runs": 2**17}, progress=progress)

two_arms.simulate = announced
signal.signal(signal.SIGINT, signal.default_int_handler)
gr.worst_case(gr.AdaUCB(), gr.Identity(), arms=2, horizon=10_000, key=jax.random.key(0))
"""


@pytest.mark.extended
def test_a_thread_that_outlives_the_main_one_runs(tmp_path):
    command = [sys.executable, "-c", UNJOINED]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.splitlines() == ["[[8, 1], [8, 1]]", "True", "0.8"], done.stderr


@pytest.mark.extended
@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_a_script_exits_soon_after_ctrl_c():
    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        try:
            assert script.stdout.readline() == "certifying\n"
            script.send_signal(signal.SIGINT)
            assert script.wait(10) == -signal.SIGINT
        finally:
            script.kill()


def test_a_certificate_stops_when_its_call_is_interrupted(key):
    futures, is_over = [], threading.Event()

    def certify():
        is_over.wait()
        return gr.certified_upper(gr.MOSS(), gr.Identity(), arms=2, horizon=50, key=key)

    @long_call("searching")
    def interrupted():
        futures.append(in_background(certify))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    is_over.set()
    assert type(futures[0].exception()).__name__ == "CancelledError"


def blas_threads():
    return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}


def set_blas_threads(count):
    """In a thread that ends, since threadpoolctl lets only one live thread set the limit."""
    thread = threading.Thread(target=threadpoolctl.threadpool_limits, args=(count, "blas"))
    thread.start()
    thread.join()


def test_overlapping_sweeps_give_blas_its_threads_back(tmp_path, monkeypatch, request):
    """The first to begin is also the first to end."""
    perform = tasks.Simulation.perform
    has_begun = {"first": threading.Event(), "second": threading.Event()}

    def held(*arguments):
        name = threading.current_thread().name
        has_begun[name].set()
        if name == "first":
            has_begun["second"].wait(60)
        else:
            threads["first"].join(60)
        return perform(*arguments)

    monkeypatch.setattr(tasks.Simulation, "perform", held)
    spec = {"policies": "greedy", "instances": [0.5, 0.4], "horizon": 5, "runs": 8}
    threads = {
        name: threading.Thread(target=gr.sweep, args=(spec, tmp_path / name), name=name)
        for name in has_begun
    }
    request.addfinalizer(functools.partial(set_blas_threads, max(blas_threads(), default=1)))
    set_blas_threads(2)
    before = blas_threads()
    for name, thread in threads.items():
        thread.start()
        assert has_begun[name].wait(60)
    threads["second"].join()
    assert blas_threads() == before
