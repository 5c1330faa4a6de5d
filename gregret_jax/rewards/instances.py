"""Named instances. The theorems are those of Mussi and Metelli, "Generalizing the Regret"."""

import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import ArrayLike, array_size, as_real, namespace
from gregret_jax._support.errors import BadValue
from gregret_jax.rewards.base import Bandit
from gregret_jax.rewards.families.gaussian import Gaussian
from gregret_jax.rewards.family import Rewards, family_from_gaps

__all__ = ["equal_gaps", "linear_gaps", "theorem_1_pair", "theorem_4_pair"]


def equal_gaps(
    arms: int,
    gap: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    rewards: Rewards = "gaussian",
    best: ArrayLike = 1.0,
) -> Bandit:
    """Return a bandit in which arm 0 has mean `best` and the others are `gap` below it.

    Arrays give a batch.
    """
    is_worse = np.arange(checks.arm_count(arms)) > 0
    gap = as_real("gap", gap)
    array_size("the batch of bandits", (*gap.shape, len(is_worse)))
    return family_from_gaps(rewards, gap[..., None] * is_worse, sigma, best)


def linear_gaps(
    arms: int,
    smallest: ArrayLike,
    largest: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    rewards: Rewards = "gaussian",
    best: ArrayLike = 1.0,
) -> Bandit:
    """Return a bandit with best mean `best`, and gaps evenly from `smallest` to `largest`.

    Arm 0 is the best.
    """
    arms = checks.arm_count(arms)
    smallest, largest = as_real("smallest", smallest), as_real("largest", largest)
    batch = checks.broadcast_batches(smallest=smallest.shape, largest=largest.shape)
    array_size("the batch of bandits", (*batch, arms))
    xp = namespace(smallest, largest)
    worse = xp.linspace(smallest, largest, arms - 1, axis=-1)
    if xp is np:
        # Round to 15 digits, since linspace's 0.30000000000000004 would be past a jump of g at 0.3.
        worse = np.char.mod("%.15g", worse).astype(float)
    gaps = xp.concatenate([xp.zeros_like(worse[..., :1]), worse], axis=-1)
    return family_from_gaps(rewards, gaps, sigma, best)


def theorem_1_pair(horizon: int, *, sigma: float = 1.0) -> Gaussian:
    """Return two bandits: means (1, 1/2 + sigma/sqrt(T), 1/2), and with the last two swapped.

    With g(gap) = 1 below 1/2 and gap - 1/2 from there on, every policy has g-regret at least
    T / (8 sqrt(e)) on one of them.
    """
    horizon = checks.whole_number("horizon", horizon, 1, checks.MAX_HORIZON)
    sigma = checks.single("sigma", checks.noise_scale(sigma))
    if horizon <= 4 * sigma**2:
        raise BadValue(f"horizon must be above 4 sigma^2 = {4 * sigma**2:g}, got {horizon}")
    near = 0.5 - sigma / np.sqrt(horizon)
    return Gaussian.from_gaps([[0, near, 0.5], [0, 0.5, near]], sigma)


def theorem_4_pair(arms: int, delta: float, *, sigma: float = 1.0, arm: int = 1) -> Gaussian:
    """Return two bandits: means (delta/2, 0, ..., 0), and the same with `arm` raised to delta."""
    arms = checks.arm_count(arms)
    arm = checks.whole_number("arm", arm, 1, arms - 1)
    delta = checks.single("delta", checks.positive("delta", delta))
    gaps = np.array([[delta / 2], [delta]]).repeat(arms, axis=1)
    gaps[0, 0] = gaps[1, arm] = 0
    gaps[1, 0] = delta / 2
    return Gaussian.from_gaps(gaps, checks.single("sigma", sigma), best=[delta / 2, delta])
