"""How long a random walk stays above a barrier: drawn if it is Gaussian, and otherwise bounded."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Draws(NamedTuple):
    """Three standard normals and a random uint32 word."""

    end: jax.Array
    time: jax.Array
    overshoot: jax.Array
    word: jax.Array


def walk_to_barrier(
    start: jax.Array, drift: jax.Array, sigma: jax.Array, window: jax.Array, draws: Draws
) -> tuple[jax.Array, jax.Array]:
    """Sample a walk with N(drift, sigma^2) steps from `start` > 0, and return its steps and end.

    The walk stops at the first whole time at or after its continuous path touches zero, or after
    `window` steps. That is a stopping time, and the walk was above zero at every whole time
    before.
    """
    spread = sigma * jnp.sqrt(window)
    end = start + drift * window + spread * draws.end
    near, far = start / spread, jnp.abs(end) / spread
    touch_chance = jnp.where(end > 0, jnp.exp(-2 * near * far), 1.0)
    uniform = (draws.word.astype(float) + 0.5) * 2.0**-32

    # A Brownian bridge first hits the barrier at window V / (1 + V), with V inverse Gaussian of
    # mean near / far and shape near^2. This is the usual two-root sampler, rearranged to hold at
    # far = 0 too.
    half_square = draws.time.astype(float) ** 2 / 2
    product = near * far
    root = product + half_square + jnp.sqrt(half_square * (half_square + 2 * product))
    # Given a touch, uniform / touch_chance is uniform again.
    is_small_root = uniform * (root + product) <= root * touch_chance
    share = jnp.where(is_small_root, near**2, root) / jnp.where(
        is_small_root, near**2 + root, root + far**2
    )
    touch = window * share
    steps = jnp.maximum(jnp.ceil(touch), 1)
    rest = steps - touch
    position = drift * rest + sigma * jnp.sqrt(rest) * draws.overshoot
    touched = uniform < touch_chance
    return jnp.where(touched, steps, window), jnp.where(touched, position, end)


def safe_steps(
    total: jax.Array,
    count: jax.Array,
    barrier: jax.Array,
    support: tuple[float, float],
    rarity: jax.Array,
) -> jax.Array:
    """Return how many more bounded rewards can be drawn before the mean may fall to `barrier`.

    The answer is wrong with a chance of at most exp(-rarity), if the true mean is within
    Hoeffding's bound at that rarity. It depends on the rewards and not on the true mean, so that
    runs under importance sampling take the same steps as plain ones.
    """
    low, high = support
    # Subtract the rounding error, so that a tie is never taken for a lead.
    distance = total - barrier * count - 1e-15 * count * (abs(low) + abs(high))
    surely = jnp.ceil(distance / jnp.maximum(barrier - low, 1e-300))

    radius = (high - low) * jnp.sqrt(rarity / (2 * count))
    least, most = (jnp.clip(total / count + x, low, high) for x in (-radius, radius))
    widest = jnp.clip((low + high) / 2, least, most)
    variance, fall = (widest - low) * (high - widest), jnp.maximum(barrier - least, 0)
    # Bernstein's maximal inequality holds for m steps if x = distance - m fall satisfies
    # x^2 >= 2 rarity (m variance + x (most - low) / 3). This is the smaller root in m.
    spare = distance - 2 * rarity * (most - low) / 3
    slope = fall * (distance + spare) + 2 * rarity * variance
    root = jnp.sqrt(jnp.maximum(slope**2 - 4 * fall**2 * distance * spare, 0))
    likely = jnp.floor(2 * distance * spare / (slope + root + 1e-300))
    return jnp.where(distance > 0, jnp.fmax(surely, jnp.where(spare > 0, likely, 0)), 0)
