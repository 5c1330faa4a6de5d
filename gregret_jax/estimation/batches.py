"""Stack bandits, select entries of a batch, and make the random keys for runs under a prior."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import PerArm
from gregret_jax.policies import Policy
from gregret_jax.policies.fields import leaves_of
from gregret_jax.rewards.base import Bandit, largest_sigma
from gregret_jax.rewards.scaled import assuming


def stacks(
    bandits: Sequence[Bandit], kinds: Sequence | None = None
) -> Iterator[tuple[list[int], Bandit]]:
    """Yield the bandits in as few batches as their fields allow, each with its places in the list.

    Bandits whose `kinds` differ are never in one batch.
    """
    groups = collections.defaultdict(list)
    for place, bandit in enumerate(bandits):
        groups[jax.tree.structure(bandit), kinds and kinds[place]].append(place)
    for places in groups.values():
        yield places, jax.tree.map(lambda *x: np.stack(x), *(bandits[i] for i in places))


def entries_of(
    policy: Policy, bandit: Bandit, key: jax.Array, batch: tuple[int, ...], chosen: np.ndarray
) -> tuple[Policy, Bandit, jax.Array]:
    """Return the policy, bandit and keys at the `chosen` flat indices, as a one-axis batch."""
    index = np.unravel_index(chosen, batch or (1,))

    def taken(array: Any, own_axes: int) -> np.ndarray:
        own = np.shape(array)[np.ndim(array) - own_axes :]
        return np.broadcast_to(array, (batch or (1,)) + own)[index]

    def of_bandit(path: tuple, leaf: Any) -> np.ndarray:
        name = path[0].name
        return taken(leaf, name in ("means", "_gaps") or isinstance(getattr(bandit, name), PerArm))

    leaves = [
        taken(x.value, x.role == "per arm") if x.role in ("number", "per arm") else x.value
        for x in leaves_of(policy)
    ]
    words = taken(np.asarray(checks.key_words(key)), 1)
    return (
        jax.tree.unflatten(jax.tree.structure(policy), leaves),
        jax.tree.map_with_path(of_bandit, assuming(bandit, largest_sigma(bandit))),
        jax.random.wrap_key_data(words, impl=jax.random.key_impl(key)),  # type: ignore[arg-type]
    )


def run_keys(key: jax.Array, numbers: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Return two keys for each numbered run: one draws its instance, and one its noise."""
    key = jax.random.wrap_key_data(checks.key_words(key)[-2:], impl="threefry2x32")
    each = jax.vmap(lambda number: jax.random.split(jax.random.fold_in(key, number)))
    keys = each(numbers.ravel().astype(np.uint32))
    return keys[:, 0].reshape(numbers.shape), keys[:, 1].reshape(numbers.shape)
