"""Save one simulation or search as a study of one cell, which `load` and the report can open."""

import dataclasses
import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np

from gregret_jax import naming
from gregret_jax.engines.choice import engine_name
from gregret_jax.estimation.runs import Runs, Sample
from gregret_jax.evaluator import EXACT
from gregret_jax.objectives.base import Loss
from gregret_jax.policies import Policy
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.base import largest_sigma
from gregret_jax.search.driver import Search, is_exact
from gregret_jax.search.result import WorstCase
from gregret_jax.sweeps.netcdf import encode_study
from gregret_jax.sweeps.runner import register
from gregret_jax.sweeps.spec_instances import default_label
from gregret_jax.sweeps.store import Store
from gregret_jax.sweeps.study import Instance, Named, Study
from gregret_jax.sweeps.tasks import SearchTask, Simulation


def save_runs(
    store: Store,
    played: Runs,
    weighted: Sample | None,
    policy: Policy,
    bandit: Bandit,
    transforms: Iterable[Loss],
    seed: int,
    engine: str,
) -> None:
    """Store one simulation's runs as a study of one cell."""
    means = np.asarray(bandit.means)
    instance = Instance(default_label(means, 1, set()), means, np.asarray(bandit.gaps))
    instance = instance._replace(arm_names=bandit.names or ())
    study = _study(
        policy,
        transforms,
        bandit,
        played.horizon,
        seed,
        engine,
        kind="simulate",
        rewards=Family.of(bandit),
        instances=[instance],
        runs=len(played.pulls),
    )
    task = Simulation.of(study, study.cells, range(study.runs), played.engine)
    store.add("parts", task.stem, task.encode(played, weighted))
    register(store, study, encode_study(study))


def save_search(store: Store, worst: WorstCase, search: Search, seed: int) -> None:
    """Store one worst case as a study of one cell."""
    problem, options = search.problem, search.options
    study = _study(
        worst.policy,
        [worst.g],
        worst.bandit,
        worst.horizon,
        seed,
        options.engine,
        kind="search",
        rewards=problem.family,
        arms=[problem.arms],
        runs=options.runs,
        search=options,
        ranges=(problem.gap_range, problem.mean_range),
    )
    task = SearchTask.of(study, study.cells[0])
    store.add("parts", task.stem, task.encode(worst))
    register(store, study, encode_study(study))


def _study(
    policy: Policy,
    transforms: Iterable[Loss],
    bandit: Bandit,
    horizon: int,
    seed: int,
    engine: str,
    **own: Any,
) -> Study:
    """Return a study of one cell. Its spec is a command that gives the same result."""
    study = Study(
        spec="",
        policies=[Named(naming.label(policy), policy)],
        transforms=[Named(*item) for item in {naming.describe(g): g for g in transforms}.items()],
        sigmas=[float(largest_sigma(bandit))],
        horizons=[horizon],
        seed=seed,
        one_seed=True,
        engine=EXACT if is_exact(engine) else engine_name(engine),
        **own,
    )
    return dataclasses.replace(study, spec=_command_of(study))


def _command_of(study: Study) -> str:
    """Return the shell command that repeats a study of one cell."""
    is_search = study.kind == "search"
    options = {
        "policy": naming.describe(study.policies[0].value),
        **({"arms": study.arms} if is_search else {"means": study.instances[0].means}),
        **{"rewards": str(study.rewards), "sigma": study.sigmas, "horizon": study.horizons},
        "runs": study.runs,
        **study.search_settings(naming.describe),
        **{"final_runs": study.search.final_runs, "final_runs_given": None},
        **{"seed": study.seed, "engine": study.engine},
    }
    words = ["gregret", "search" if is_search else "run"]
    for name, value in [*options.items(), *(("g", g.label) for g in study.transforms)]:
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            text = (
                value if isinstance(value, str) else ",".join(map(naming.as_text, np.ravel(value)))
            )
            words.append(f"--{flag}={text}")
    return shlex.join(words)
