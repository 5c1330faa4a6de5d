"""Timed transforms, priors, risk and logs, in sweeps and on the command line."""

import json
import tracemalloc

import jax
import numpy as np
import pytest
import xarray as xr

import gregret_jax as gr
from gregret_jax import naming
from gregret_jax.estimation.batches import run_keys
from gregret_jax.estimation.play import play
from gregret_jax.rewards.priors import InstancePrior
from gregret_jax.sweeps import journal

LATE = gr.Timed.burn_in(20)
SPEC = {
    "policies": "moss",
    "g": ["burn-in:20", "sqrt"],
    "instances": [{"means": [0.5, 0.4, 0.1]}, {"prior": "normal:0,2"}],
    "arms": 3,
    "horizon": 50,
    "checkpoints": 2,
    "runs": 256,
}


@pytest.mark.extended
def test_cells_are_the_direct_calls_and_shards_change_nothing(gregret, tmp_path):
    for shard in ("1/2", "2/2"):
        gr.sweep(SPEC, tmp_path, shard=shard)
    data = gr.load(tmp_path, risk=0.9, bounds=True).squeeze()
    fixed, drawn = (
        {"horizon": 50, "runs": 256, "key": jax.random.key(x)} for x in data["seed"].values
    )
    runs = gr.simulate(gr.MOSS(), gr.Gaussian([0.5, 0.4, 0.1]), **fixed, timed=LATE)

    def prior(key):
        return gr.Gaussian(2 * jax.random.normal(key, (3,)))

    instances, noise = run_keys(drawn["key"], np.arange(256))
    each = gr.simulate(
        gr.MOSS(), InstancePrior(prior).draw(instances), horizon=50, runs=1, key=noise, timed=LATE
    )
    for place, g in enumerate([LATE, gr.Power(0.5)]):
        np.testing.assert_allclose(
            data["regret"][:, place], [runs.estimate(g).mean, each.regret(g).mean()]
        )
        np.testing.assert_allclose(data["cvar"][0, place], runs.cvar(g, 0.9).mean)
    assert data["instance_upper"].isnull().values.tolist() == [[False, False], [True, True]]
    assert gregret(f"report {tmp_path} --risk 0.9")[0] == 0
    assert "0.9 CVaR" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="add this g to the spec"):
        gr.load(tmp_path, g="identity")
    assert gr.sweep(SPEC | {"g": ["burn-in:21", "sqrt"]}, tmp_path).reused == 0

    line = "--policy moss --g burn-in:20 --horizon 50 --runs 256 --json --seed"
    one, other = data["seed"].values
    printed = json.loads(
        gregret(f"run {line} {one} --means 0.5,0.4,0.1 --risk 0.9 --out {tmp_path}")[1]
    )
    assert printed["quantile"] == runs.quantile(LATE, 0.9).mean
    assert gr.load(tmp_path)["regret"].item() == pytest.approx(printed["regret"])
    printed = json.loads(gregret(f"bayes {line} {other} --prior normal:0,2 --arms 3")[1])
    assert printed["regret"] == pytest.approx(gr.bayes_regret(gr.MOSS(), prior, LATE, **drawn).mean)


@pytest.mark.extended
def test_an_interrupted_search_with_a_timed_g_and_a_range_of_means_resumes(tmp_path, monkeypatch):
    spec = {"kind": "search", "policies": "moss", "g": "discount:0.9", "arms": 3, "horizon": 50}
    spec |= {"runs": 32, "search": {"steps": 4, "mean_range": [0, 5], "certify": False}}
    calls = []

    def simulate(*arguments, **options):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return play(*arguments, **options)

    monkeypatch.setattr(journal, "SAVE_EVERY_SECONDS", -1)
    monkeypatch.setattr(journal, "play", simulate)
    with pytest.raises(KeyboardInterrupt):
        gr.sweep(spec, tmp_path / "resumed")
    for name in ("resumed", "whole"):
        gr.sweep(spec, tmp_path / name)
    xr.testing.assert_equal(gr.load(tmp_path / "resumed"), gr.load(tmp_path / "whole"))
    assert gr.load(tmp_path / "whole")["gaps"].max() > 1


@pytest.mark.extended
def test_a_log_sets_the_family_and_an_edit_gives_new_cells(tmp_path, capsys):
    (log := tmp_path / "log.csv").write_text("arm,reward\nA,2\nB,5\nA,4\n")
    spec = {"policies": "greedy", "instances": {"csv": log}, "horizon": 10, "runs": 16}
    gr.sweep(spec, tmp_path)
    assert "1 instance of 2 arms (Empirical)" in capsys.readouterr().err
    assert gr.load(tmp_path, bounds=True)["regret"].item() == 2
    log.write_text("arm,reward\nA,1.5\nB,5\nA,4.5\n")
    assert gr.sweep(spec, tmp_path).reused == 0
    with pytest.raises(ValueError, match="one family of arms"):
        gr.sweep(spec | {"instances": [{"csv": log}, {"means": [1, 0]}]}, tmp_path)


def test_loading_many_transforms_holds_few_at_once(tmp_path):
    spec = {"policies": "moss", "instances": [0.5, 0.4, 0.1], "horizon": 200, "checkpoints": 100}
    gr.sweep(spec | {"g": {"name": "power", "alpha": np.linspace(0.1, 2, 300)}}, tmp_path)
    tracemalloc.start()
    data = gr.load(tmp_path).squeeze()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Every run's regret under each g would take 246 MB.
    assert peak < 100e6
    np.testing.assert_allclose(data["regret"][-1], data["mean_pulls"] @ data["gaps"] ** 2)


@pytest.mark.extended
def test_a_stored_estimate_has_the_disasters_that_no_plain_run_showed(tmp_path):
    # Greedy loses the best arm for good if its first reward is well below the other's mean. Over
    # 20,000 rounds that adds a sixth to the regret of 0.4.
    instances = [{"means": [0.5, 0.9]}, {"means": [-9, 0.9, -9]}]
    spec = {"policies": "greedy", "instances": instances, "sigma": 0.1, "horizon": 20_000}
    spec |= {"g": ["identity", "hinge:0.5", "discount:0.99999", "discount:0.9"]}
    for runs in (512, 1024):
        gr.sweep(spec | {"runs": runs}, tmp_path)
    data = gr.load(tmp_path).squeeze().transpose("instance", "g", ...)
    pulls = gr.exact_pulls(gr.Greedy(), gr.Gaussian([0.5, 0.9], 0.1), horizon=20_000)[0]
    assert data["mean_pulls"][0, 0] < 1.02 < 1.1 < pulls
    discounted = 0.4 * (1 + (pulls - 1) * (1 - 0.99999**20_000) / 0.2)
    regrets, errors = data["regret"].values[0, :3], data["stderr"].values[0, :3]
    assert (np.abs(regrets - [0.4 * pulls, 0, discounted]) <= 4 * errors).all()
    assert errors.max() < 0.015
    rescored = gr.load(tmp_path, g=["sqrt", "step:0.5"]).squeeze().transpose("instance", "g", ...)
    np.testing.assert_allclose(rescored["regret"], [[regrets[0] / 0.4**0.5, 0], [2 * 9.9**0.5, 2]])


def test_the_bounds_of_many_settings_are_those_of_each_alone(tmp_path):
    """Some settings are outside their theorem's conditions, and others of their batch are not."""
    policies = [
        "ucb1:a=1",
        "moss:c=2",
        "ucb1:a=3",
        "moss",
        "ucb1:a=9",
        "ucb1:sigma=0.4",
        "moss:c=5",
    ]
    policies += ["ucb1:sigma=2"]
    means, horizons = [[0.9, 0.1], [0.5, 0.49]], [30, 1500]
    spec = {"policies": policies, "horizon": horizons, "sigma": [0.1, 0.5], "runs": 2}
    gr.sweep(spec | {"instances": [{"means": x} for x in means], "g": "power:0.5"}, tmp_path)
    found = gr.load(tmp_path, bounds=True)["instance_upper"].squeeze("g")
    bandit = gr.Gaussian(np.array(means)[:, None, None], np.array([[0.1], [0.5]]))
    for text, own in zip(policies, found.values, strict=True):
        alone = gr.bounds.instance_upper(
            naming.policy(text), bandit, gr.Power(0.5), horizon=horizons
        )
        # The grid on which g is enclosed starts at the least scale in the batch.
        np.testing.assert_allclose(own, alone, rtol=1e-5)
    assert len(np.unique(found.values[:, 0, 1, 1])) > 3
