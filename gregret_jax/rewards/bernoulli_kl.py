"""The Bernoulli divergence kl(p, q), and the upper confidence bounds that invert it.

The bounds are solved for u = -log((1 - q) / (1 - p)). In u each function is convex or concave and
close to a parabola, so two steps from a good guess are enough, and small differences do not cancel.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri

from gregret_jax._support.loops import repeat_while
from gregret_jax._support.special import is_wide, log1p, log_ratio, polynomial, stirling_error

_TINY = 1e-30
# Past this value of u, the index q rounds to 1 in either precision.
_LARGEST_U = 80.0
# Each pass of the continued fraction's loop adds this many terms.
_TERMS = 3
# From this rarity on, the first guess at a quantile is close enough to save a step.
_FAR_TAIL = 7.0


def _rise(p: jax.Array, u: jax.Array) -> jax.Array:
    """Return q - p, for u = -log((1 - q) / (1 - p))."""
    terms = 13 if is_wide(u) else 7
    series = u * polynomial(-u, [1 / math.factorial(k + 1) for k in range(terms)])
    return (1 - p) * jnp.where(u < 0.35, series, 1 - jnp.exp(-u))


def kl(p: jax.Array, q: jax.Array) -> jax.Array:
    """Return the divergence from a chance of p to a chance of q."""
    is_infinite = ((q >= 1) & (p < 1)) | ((q <= 0) & (p > 0))
    value = -(1 - p) * log_ratio(1 - q, 1 - p, p - q) - p * log_ratio(q, p, q - p)
    return jnp.where(is_infinite, jnp.inf, value)


def _kl(p: jax.Array, u: jax.Array, rise: jax.Array) -> jax.Array:
    """Return kl(p, q), given u and the `rise` q - p."""
    return (1 - p) * u - p * log1p(rise * (1 / jnp.maximum(p, _TINY)))


def _solve(p: jax.Array, level: jax.Array, steps: int) -> tuple[jax.Array, jax.Array]:
    """Return u and q - p for the q above p at which kl(p, q) equals `level`."""
    rest = jnp.maximum(1 - p, _TINY)
    # A first guess that is right to second order for small levels, and to first for large ones.
    scaled, share = jnp.minimum(level / rest, _LARGEST_U), (1 + p) * (1 / 3)
    u = jnp.sqrt(2 * p * scaled + (share * scaled) ** 2) + (1 - share) * scaled
    rise = _rise(p, u)
    for step in range(steps):
        excess = _kl(p, u, rise) - level
        slope = rise
        if not step:
            # One step of Cauchy's method, which solves the quadratic Taylor expansion. A Newton
            # step follows.
            slope = (rise + jnp.sqrt(jnp.maximum(rise**2 - 2 * excess * p * (rest - rise), 0))) / 2
        change = jnp.clip(-excess * (p + rise) / jnp.maximum(slope, _TINY), -u, _LARGEST_U - u)
        u += change
        # Update q - p by a short series, which suits float32 since the change is small unless 1 - q
        # is.
        shrink = change * polynomial(-change, [1, 1 / 2, 1 / 6, 1 / 24][: 1 if step else 4])
        rise = _rise(p, u) if is_wide(u) else rise + (1 - p - rise) * shrink
    return u, rise


def kl_upper(p: jax.Array, level: jax.Array) -> jax.Array:
    """Return the largest q with kl(p, q) <= level."""
    p = jnp.clip(p, 0, 1)
    return p + _solve(p, level, 4 if is_wide(p) else 2)[1]


def beta_upper(wins: jax.Array, count: jax.Array, rarity: jax.Array) -> jax.Array:
    """Return the q above which Beta(1 + wins, 1 + count - wins) has mass exp(-rarity) <= 1/2.

    That mass is P(Binomial(count + 1, q) <= wins).
    """
    trials = count + 1
    p, losses = wins / trials, trials - wins
    some = jnp.maximum(wins, 1)
    errors = stirling_error(trials) - stirling_error(some) - stirling_error(losses)
    log_peak = jnp.where(wins > 0, errors - jnp.log(2 * jnp.pi * some * losses / trials) / 2, 0)
    # The first guess is a normal approximation to the signed root of the divergence, with a
    # continuity correction.
    half = 0.5 / trials
    guess = _solve(p + half, ndtri(jnp.exp(-rarity)) ** 2 * half, 1)[0] - log1p(-0.5 / losses)

    def halley_step(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        steps, u = carry
        rise = _rise(p, u)
        total = _tail_over_last_term(wins, losses, p + rise, (1 - p) * jnp.exp(-u), trials * rise)
        excess = log_peak - trials * _kl(p, u, rise) + jnp.log(total) + rarity
        hazard = losses / total
        return steps + 1, u + excess / (hazard + excess * (hazard - trials * rise / (p + rise)) / 2)

    # Avoid `fori_loop`, which becomes a scan: `lanewise` keeps its fast layout only in a
    # `while_loop`.
    steps = 3 if is_wide(guess) else 2
    needed = steps - (jnp.min(rarity) > _FAR_TAIL)
    _, u = repeat_while(lambda x: x[0] < needed, halley_step, (jnp.int32(0), guess), steps)
    # The iteration fails if p is within a few roundings of 1. The answer then lies between p and 1.
    return jnp.where(1 - p < 16 * jnp.finfo(u.dtype).eps, (1 + p) / 2, p + _rise(p, u))


def _tail_over_last_term(
    wins: jax.Array, losses: jax.Array, q: jax.Array, rest: jax.Array, surplus: jax.Array
) -> jax.Array:
    """Return P(X <= wins) / P(X = wins), for a binomial X with mean `wins + surplus`.

    Its chance of success is q = 1 - `rest`.

    The continued fraction is from DiDonato and Morris, "Significant digit computation of the
    incomplete beta function ratios". In the tail a few terms suffice, whatever the count.
    """
    offset = surplus + q

    def add_terms(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        n, ratio, term, total = carry
        for _ in range(_TERMS):
            n += 1
            inverse = 1 / (losses + 2 * n - 1)
            weight = n * jnp.maximum(wins + 1 - n, 0) * rest * inverse
            above = (losses + n - 1) * (losses + wins + n) * weight * rest * inverse * ratio
            below = n + weight + (losses + n) * (offset + n * (1 + q)) / (losses + 2 * n + 1)
            ratio = 1 / (below + above)
            term *= -above * ratio
            total += term
        return n, ratio, term, total

    first = (losses + 1) / (losses * offset)
    precision, passes = (1e-12, 6) if is_wide(first) else (1e-6, 3)
    start: tuple[jax.Array, ...] = jnp.zeros((), first.dtype), first, first, first
    ends = repeat_while(
        lambda x: (jnp.abs(x[2]) > precision * x[3]).any(), add_terms, start, passes
    )
    return q * losses * ends[3]
