import os
import stat
import subprocess
import sys
import warnings

import archspec.cpu
import filelock
import platformdirs
import pytest

from gregret_jax import use_disk_cache

PROGRAM = """
import jax, gregret_jax as gr
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
key = jax.random.key(0)
gr.use_disk_cache()
runs = gr.simulate(gr.MOSS(), gr.Gaussian([0.5, 0.3]), horizon=50, runs=8, key=key)
print(runs.pulls[:, 0].tolist(), sum(hits), sep=";")
"""


def run(cache):
    command = [sys.executable, "-W", "error::UserWarning", "-c", PROGRAM]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    pulls, hits = done.stdout.split(";")
    return pulls, int(hits)


@pytest.mark.extended
@pytest.mark.skipif(sys.platform != "linux", reason="it names the cache folder as Linux does")
def test_code_is_kept_and_a_bad_cache_changes_no_result(tmp_path):
    (pulls, none), (again, hits) = run(tmp_path), run(tmp_path)
    assert (again, none) == (pulls, 0)
    assert hits >= 3
    for entry in tmp_path.glob("gregret/*/*-cache"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert run(tmp_path) == (pulls, 0)
    assert run(tmp_path)[1] >= 3
    # Even root cannot make a folder inside a file.
    (tmp_path / "file").touch()
    assert run(tmp_path / "file") == (pulls, 0)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The cache's folder as an earlier release left it, with JAX's settings left alone."""
    folder = tmp_path / "gregret" / archspec.cpu.host().name
    folder.mkdir(parents=True)
    for each in folder, folder.parent:
        each.chmod(0o775)
    for name in "jit_f-1-cache", "jit_f-1-atime", "jit_g-2-cache", "jit_g-2-atime":
        (folder / name).write_bytes(bytes(8))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name)
    with warnings.catch_warnings():
        with monkeypatch.context() as patch:
            patch.delitem(sys.modules, "jax")
            patch.setattr(os, "environ", {})
            use_disk_cache()
        yield folder, warnings.showwarning


def warn_as_jax_does(show, action, error):
    try:
        raise error
    except Exception:
        message = f"Error {action} persistent compilation cache entry for 'jit_f': {error!r}"
        show(message, UserWarning, "compiler.py", 1)


@pytest.mark.skipif(os.name != "posix", reason="it reads a POSIX mode")
def test_an_older_folder_becomes_private(cache):
    folder, _ = cache
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, folder.parent)] == [0o700] * 2


@pytest.mark.parametrize("action", ["reading", "writing"])
def test_a_lock_that_times_out_deletes_nothing(cache, action):
    folder, show = cache
    warn_as_jax_does(show, action, filelock.Timeout(str(folder / ".lockfile")))
    assert len(os.listdir(folder)) == 4


def test_a_failed_write_deletes_only_the_entry_that_has_no_time_stamp(cache):
    folder, show = cache
    (folder / "jit_g-2-atime").unlink()
    warn_as_jax_does(show, "writing", FileNotFoundError())
    assert sorted(os.listdir(folder)) == ["jit_f-1-atime", "jit_f-1-cache"]


@pytest.mark.extended
@pytest.mark.skipif(sys.platform != "linux", reason="it names the cache folder as Linux does")
@pytest.mark.parametrize("is_on", [True, False])
def test_a_command_keeps_its_code_private_or_not_at_all(tmp_path, is_on):
    (tmp_path / "log.csv").write_text("arm,reward\nA,1.5\nA,2.5\nB,0.5\nB,3\n")
    line = "-m gregret_jax run --policy moss --means log.csv --horizon 9 --runs 8"
    own = {"XDG_CACHE_HOME": str(tmp_path), "JAX_ENABLE_COMPILATION_CACHE": str(is_on).lower()}
    command = [sys.executable, *line.split()]
    subprocess.run(command, env=os.environ | own, cwd=tmp_path, umask=0o002, check=True)
    assert any(tmp_path.glob("gregret/*/*-cache")) == is_on
    assert stat.S_IMODE((tmp_path / "gregret").stat().st_mode) == 0o700
