"""Bounds for a study's simulations, computed on loading so that a release can improve them."""

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from gregret_jax import naming
from gregret_jax.bounds import explain
from gregret_jax.bounds.record import Kind, tightest
from gregret_jax.bounds.theorems.general import MAX_BATCH
from gregret_jax.objectives.base import is_free_at_zero
from gregret_jax.policies import Policy
from gregret_jax.policies.fields import form_of, stacked
from gregret_jax.rewards import Family
from gregret_jax.rewards.family import FAMILIES

_KINDS: tuple[Kind, ...] = ("instance_upper", "asymptotic_rate")
_POLICIES_AT_ONCE, _NUMBERS_AT_ONCE = 500, 2**21


def with_instance_bounds(
    data: xr.Dataset, transforms: list | None, progress: Callable[[float], None]
) -> xr.Dataset:
    """Return the data with each simulation's bounds added, and NaN where one does not apply.

    By default the `transforms` are the study's own.
    """
    transforms = transforms or [_built_in(naming.transform, x) for x in data["g_text"].values]
    policies = [_built_in(naming.policy, text) for text in data["policy_text"].values]
    values = {kind: np.full(data["regret"].shape, np.nan) for kind in _KINDS}
    sigma, horizon = data["sigma"].values[:, None], data["horizon"].values
    known = data.attrs["rewards"].partition(":")[0] in FAMILIES
    # Count each instance's arms. A prior has no fixed means, so it counts 0 and is skipped.
    sizes = data["means"].count("arm").values
    arm_counts, done = np.setdiff1d(sizes, 0) if known else (), itertools.count()
    at_once = min(_NUMBERS_AT_ONCE // data["means"].size, MAX_BATCH) // (sigma.size * horizon.size)
    batches = list(_batches(policies, min(max(at_once, 1), _POLICIES_AT_ONCE)))
    for arms in arm_counts:
        rows = np.flatnonzero(sizes == arms)
        means, gaps = (data[name].values[rows, None, None, :arms] for name in ("means", "gaps"))
        noise = data["assumed_sigma"].values[rows, None, None] if "assumed_sigma" in data else sigma
        bandit = Family.of(data.attrs["rewards"]).restored(means, gaps, noise)
        # Loop over g outermost, since sampling a g is slow and only the last few are cached.
        for (t, g), (places, policy) in itertools.product(enumerate(transforms), batches):
            progress(next(done) / (len(transforms) * len(batches) * len(arm_counts)))
            if g is None or not is_free_at_zero(g, horizon.max()):
                continue
            records = explain(policy, g, bandit=bandit, horizon=horizon)
            for kind in _KINDS:
                if (value := tightest(records, kind)) is not None:
                    values[kind][places[:, None], rows, :, :, t] = value
    return data.assign({kind: (data["regret"].dims, array) for kind, array in values.items()})


def _batches(policies: list[Policy | None], most: int) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield batches of similar policies, each with the policies' indices in the list.

    A batch has three more axes of length 1, for the instance, sigma and the horizon.
    """
    groups = collections.defaultdict(list)
    for place, policy in enumerate(policies):
        # A user's policy is None here, and gets the bounds that hold for every policy.
        groups[policy and form_of(policy)].append(place)
    for places in groups.values():
        for first in range(0, len(places), most):
            chosen = places[first : first + most]
            batch = [policies[i] for i in chosen]
            yield np.array(chosen), batch[0] and stacked(batch, (-1, 1, 1, 1))


def _built_in(parse: Callable[[str], Any], text: str) -> Any:
    """Parse a built-in's name, or return None: opening a store must never import a user's code."""
    return parse(str(text)) if naming.is_built_in(text) else None
