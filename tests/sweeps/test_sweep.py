"""Sweeps against direct calls, and what a folder keeps from one sweep to the next."""

import errno
import json
import os
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import gregret_jax as gr
from gregret_jax.estimation.play import play
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.sweeps import journal, netcdf, plan, store

MEANS = [[0.5, 0.4, 0.1], [0.2, 0.9, 0.9]]
SPEC = {
    "policies": ["moss", {"name": "ucb1", "a": [2, 4]}],
    "g": ["identity", "sqrt"],
    "instances": MEANS,
    "sigma": [0.5, 1],
    "horizon": [50, 200],
    "runs": 128,
}
SEARCH = {
    "kind": "search",
    "policies": "moss",
    "g": ["identity", "mistakes"],
    "arms": 3,
    "horizon": 50,
    "runs": 32,
    "engine": "scan",
    "search": {"steps": 4, "starts": 2},
}
STORES = Path(__file__).parents[1] / "stores"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    gr.sweep(SPEC, folder)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


@pytest.fixture
def simulated(monkeypatch):
    """The number of plain runs in each simulation that a sweep makes."""
    sizes, draw = [], Sampler.plain

    def counted(self, key, runs, *arguments, **options):
        sizes.append(len(self.instances.means) * len(runs))
        return draw(self, key, runs, *arguments, **options)

    monkeypatch.setattr(Sampler, "plain", counted)
    return sizes


def replay(cell, policy, bandit, **options):
    key, horizon = jax.random.key(cell["seed"].item()), cell["horizon"].item()
    return gr.simulate(policy, bandit, horizon=horizon, runs=cell.sizes["run"], key=key, **options)


def assert_same(first, second):
    xr.testing.assert_equal(gr.load(first), gr.load(second))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.nc")}


def test_a_cell_is_the_direct_simulation_with_its_seed(finished):
    data = gr.load(finished, bounds=True)
    assert data["regret"].dims == ("policy", "instance", "sigma", "horizon", "g")
    cell = data.sel(policy="ucb1:a=4", instance="(0.5, 0.4, 0.1)", sigma=0.5, horizon=200)
    bandit, both = gr.Gaussian(MEANS[0], 0.5), gr.Power([1, 0.5])
    direct = replay(cell, gr.UCB1(4), bandit)
    np.testing.assert_array_equal(cell["pulls"], direct.pulls)
    np.testing.assert_allclose(cell["regret"], direct.estimate(both).mean, rtol=1e-12)
    np.testing.assert_allclose(cell["stderr"], direct.estimate(both).stderr, rtol=1e-12)
    upper = gr.bounds.instance_upper(gr.UCB1(4), bandit, both, horizon=200)
    np.testing.assert_allclose(cell["instance_upper"], upper, rtol=1e-3)
    assert "jax " in cell["versions"].item()
    assert json.loads(data.attrs["spec"]) == SPEC


def test_policies_share_a_seed_and_problems_do_not(finished):
    seeds = gr.load(finished)["seed"].values
    assert (seeds == seeds[0]).all()
    assert len(np.unique(seeds)) == seeds[0].size


def test_cells_of_one_shape_are_one_call_whatever_the_number_of_g(tmp_path, simulated):
    gr.sweep(SPEC | {"policies": {"name": "ucb1", "a": [2, 4]}, "horizon": 50}, tmp_path)
    assert simulated == [2 * 2 * 2 * 128]


def test_a_new_g_needs_no_simulation(folder, simulated):
    data = gr.load(folder, g={"square": gr.Power(2), "own": jnp.tanh, "step": "step:0.3"})
    by_hand = (data["pulls"] * np.tanh(data["gaps"])).sum("arm").mean("run")
    np.testing.assert_allclose(data["regret"].sel(g="own"), by_hand)
    assert gr.sweep(SPEC | {"g": "power:2"}, folder).parts == 0
    np.testing.assert_array_equal(gr.load(folder)["regret"][..., 0], data["regret"][..., 0])
    assert not simulated


def test_a_wider_spec_computes_only_what_is_new(folder, tmp_path, simulated):
    before = contents(folder)
    wider = SPEC | {"sigma": [2, 1, 0.5], "instances": MEANS[::-1], "runs": 192}
    gr.sweep(wider, folder)
    # A part that continues a cell replays its first 32 runs, to decide on a pilot.
    assert sum(simulated) == 3 * 2 * 2 * (192 + 2 * (64 + 32))
    assert before.items() <= contents(folder).items()
    gr.sweep(wider, tmp_path / "fresh")
    assert_same(folder, tmp_path / "fresh")


@pytest.mark.parametrize("change", [{"seed": 1}, {"engine": "scan"}, {"checkpoints": 2}])
def test_another_configuration_is_neither_mixed_in_nor_overwritten(finished, folder, change):
    earlier = gr.load(finished)
    assert gr.sweep(SPEC | change | {"policies": "moss"}, folder).reused == 0
    xr.testing.assert_equal(gr.load(folder, study=earlier.attrs["study"]), earlier)
    assert gr.load(folder).attrs["other_studies"] == earlier.attrs["study"]


@pytest.mark.extended
def test_each_cell_has_the_engine_and_curve_that_it_would_have_alone(tmp_path):
    means = [[1, 0.1, 0], [1, 0.999, 0.999], [1, 0]]
    spec = {"policies": "moss", "instances": means, "sigma": 0.1, "horizon": 5000, "runs": 16}
    gr.sweep(spec | {"checkpoints": 3}, tmp_path)
    data = gr.load(tmp_path).squeeze()
    assert data["engine"].values.tolist() == ["leap", "scan", "leap"]
    for row, each in enumerate(means):
        cell = data.isel(instance=row)
        direct = replay(cell, gr.MOSS(), gr.Gaussian(each, 0.1), checkpoints=[1667, 3334, 5000])
        assert cell["engine"] == direct.engine
        np.testing.assert_array_equal(cell["pulls"].dropna("arm"), direct.pulls)
        np.testing.assert_allclose(cell["curve"], direct.curve().mean)


@pytest.mark.parametrize(
    "shards",
    [["1/2", "2/2"], pytest.param([f"{i}/8" for i in range(8)], marks=pytest.mark.extended)],
)
def test_shards_split_the_work_and_an_unfinished_sweep_loads(finished, tmp_path, simulated, shards):
    gr.sweep(SPEC, tmp_path, shard=shards[0])
    partial, whole = gr.load(tmp_path), gr.load(finished)
    assert partial["runs"].sum() == whole["runs"].sum() / len(shards)
    assert (partial["regret"].isnull() == (partial["runs"] == 0)).all()
    xr.testing.assert_equal(partial["pulls"].fillna(whole["pulls"]), whole["pulls"])
    for shard in shards[1:]:
        gr.sweep(SPEC, tmp_path, shard=shard)
    # Eight shards each take a slice of every cell, and replay its first 32 runs.
    replayed = 8 * 32 * whole["runs"].size if len(shards) == 8 else 0
    assert sum(simulated) == whole["runs"].sum() + replayed
    assert_same(tmp_path, finished)


def test_one_large_cell_is_kept_block_by_block(tmp_path, monkeypatch, simulated):
    monkeypatch.setattr(plan, "_MOST_COUNTS", 3 * 512)
    spec = {"policies": "moss", "instances": MEANS[0], "horizon": 50, "runs": 2048}

    def interrupt(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gr.sweep(spec, tmp_path, progress=interrupt)
    assert gr.load(tmp_path)["runs"].item() == 1024
    simulated.clear()
    gr.sweep(spec, tmp_path)
    assert sum(simulated) == 2 * (512 + 32)
    cell = gr.load(tmp_path).squeeze()
    np.testing.assert_array_equal(
        cell["pulls"], replay(cell, gr.MOSS(), gr.Gaussian(MEANS[0])).pulls
    )


@pytest.mark.extended
def test_an_interrupted_search_carries_on_to_the_direct_result(tmp_path, monkeypatch):
    calls = []

    def simulate(*arguments, **options):
        calls.append(arguments[0].key)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return play(*arguments, **options)

    monkeypatch.setattr(journal, "SAVE_EVERY_SECONDS", -1)
    monkeypatch.setattr(journal, "play", simulate)
    with pytest.raises(KeyboardInterrupt):
        gr.sweep(SEARCH, tmp_path)
    gr.sweep(SEARCH, tmp_path)
    assert (calls[5] == calls[4]).all()
    assert not list(tmp_path.glob("searching/*"))

    data = gr.load(tmp_path).squeeze()
    size = {"arms": 3, "horizon": 50, "runs": 32, "engine": "scan", **SEARCH["search"]}
    direct = gr.worst_case(
        gr.MOSS(), gr.Identity(), **size, key=jax.random.key(data["seed"][0].item())
    )
    for name in ("regret", "stderr", "gaps", "means", "minimax_lower", "minimax_upper", "settled"):
        np.testing.assert_array_equal(data[name][0], getattr(direct, name))
    assert data["attained"].values.tolist() == [True, False]
    assert "only approached" in data["notes"][1].item()


@pytest.mark.extended
def test_a_failing_cell_is_reported_and_the_others_finish(finished, tmp_path, monkeypatch):
    def failing(self, *arguments, draw=Sampler.plain, **options):
        if isinstance(self.policy, gr.MOSS) and self.horizon == 50 and 1 in self.instances.sigma:
            raise MemoryError("out of device memory")
        return draw(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Sampler, "plain", failing)
        with pytest.raises(RuntimeError, match=r"2 cells failed(.|\n)*T = 50: MemoryError: out of"):
            gr.sweep(SPEC, tmp_path)
    assert gr.load(tmp_path)["complete"].sum() == 22
    assert "failed: moss on (0.5, 0.4, 0.1), sigma = 1" in (tmp_path / "sweep.log").read_text()
    assert gr.sweep(SPEC, tmp_path).reused == 22
    assert_same(tmp_path, finished)


@pytest.mark.parametrize("subfolder", ["parts", "studies"])
@pytest.mark.parametrize("damage", [lambda x: x[:-100], lambda x: b"", lambda x: x[:-1] + b"?"])
def test_a_damaged_file_is_named_and_made_again(finished, folder, subfolder, damage):
    path = min((folder / subfolder).iterdir())
    path.write_bytes(damage(path.read_bytes()))
    noticed = pytest.warns(UserWarning, match=path.name)
    with noticed if subfolder == "parts" else pytest.raises(ValueError, match=path.name):
        assert not gr.load(folder)["complete"].all()
    with pytest.warns(UserWarning, match=path.name):
        gr.sweep(SPEC, folder)
    assert (folder / "damaged" / path.name).exists()
    assert_same(folder, finished)


def test_files_that_go_stale_on_nfs_are_opened_again(finished, folder, monkeypatch):
    stale = set()

    def stale_at_first(read):
        def attempt(path):
            if (read, path) not in stale and folder in path.parents:
                stale.add((read, path))
                raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
            return read(path)

        return attempt

    monkeypatch.setattr(Path, "read_bytes", stale_at_first(Path.read_bytes))
    monkeypatch.setattr(netcdf, "_opened", stale_at_first(netcdf._opened))
    assert gr.sweep(SPEC, folder).parts == 0
    assert {path.parent.name for _, path in stale} == {folder.name, "parts", "studies"}
    stale.clear()
    assert_same(folder, finished)


def test_a_shard_hashes_only_its_own_parts(tmp_path, monkeypatch):
    gr.sweep(SPEC, tmp_path, shard="1/2")
    own, read = set(tmp_path.glob("parts/*.nc")), []
    gr.sweep(SPEC, tmp_path, shard="2/2")
    monkeypatch.setattr(store, "read_shared", lambda path: read.append(path) or path.read_bytes())
    assert gr.sweep(SPEC, tmp_path, shard="1/2").parts == 0
    assert {path for path in read if path.parent.name == "parts"} == own

    min(own).write_bytes(b"torn")
    with pytest.warns(UserWarning, match="damaged"):
        assert gr.sweep(SPEC, tmp_path, shard="1/2").parts == 1


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_no_more_keeps_what_was_finished(finished, tmp_path, monkeypatch, code):
    def fsync(descriptor):
        if len(list(tmp_path.glob("parts/*.nc"))) == 2:
            raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match=os.strerror(code)):
            gr.sweep(SPEC, tmp_path)
    assert not list(tmp_path.rglob("*.tmp"))
    assert gr.sweep(SPEC, tmp_path).parts == 2
    assert_same(tmp_path, finished)


def test_a_newer_format_is_refused_and_left_alone(folder):
    (folder / "gregret-store.json").write_text('{"format_version": 2}')
    before = contents(folder)
    for use in (gr.load, lambda folder: gr.sweep(SPEC | {"seed": 1}, folder)):
        with pytest.raises(ValueError, match=r"format 2.*format 1"):
            use(folder)
    assert contents(folder) == before


def test_parts_and_loaded_results_are_plain_netcdf(finished, tmp_path):
    part = xr.load_dataset(min(finished.glob("parts/*.nc")))
    assert part["pulls"].dims == ("cell", "run", "checkpoint", "arm")
    assert {"format_version", "versions", "device", "engine"} <= part.attrs.keys()
    gr.load(finished).to_netcdf(tmp_path / "all.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "all.nc"), gr.load(finished))


@pytest.mark.parametrize("sample", sorted(STORES.glob("*/*.json")), ids=lambda path: path.stem)
def test_stores_of_every_released_format_open_whole(sample):
    """The samples, and the record of what they held when they were written, never change."""
    expected, folder = json.loads(sample.read_text()), sample.with_suffix("")
    data = gr.load(folder)
    for name, variable in (expected["coords"] | expected["data_vars"]).items():
        assert data[name].dims == tuple(variable["dims"])
        is_float = data[name].dtype.kind == "f"
        check = np.testing.assert_allclose if is_float else np.testing.assert_array_equal
        check(data[name], np.array(variable["data"], float if is_float else None), err_msg=name)
    assert expected["attrs"].keys() <= data.attrs.keys()
    is_search = data.attrs["kind"] == "search"
    assert data["outdated"].values.all() == data["outdated"].values.any() == is_search
    assert gr.sweep(sample.with_suffix(".toml"), folder, dry_run=True).parts == is_search
