"""Top-two Thompson sampling, with a way to draw its challenger that does not slow down."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import jax
import jax.numpy as jnp

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import Real
from gregret_jax._support.special import stirling_error
from gregret_jax.policies.fields import parameter
from gregret_jax.policies.scores import ScorePolicy
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics
from gregret_jax.rewards.bernoulli_kl import kl

# Marsaglia's sampler for a normal tail is used from this many standard errors on, where its
# envelope's mass is below 1.
_TAIL = 0.4

#: One try at drawing a challenger: a function from fresh noise to whether it succeeded, and a mask
#: of the arm.
Attempt: TypeAlias = Callable[[ArmNoise], tuple[jax.Array, jax.Array]]


class TopTwoThompson(ScorePolicy):
    """Draw from the posterior. Pull the leader with chance beta, or else draw until another leads.

    Russo, "Simple Bayesian Algorithms for Best-Arm Identification". The posteriors are those of
    `Thompson()`. The challenger has exactly that law, however long drawing again would take.
    """

    beta: Real = parameter("beta", 0.5, checks.share, tune=(0.1, 0.9))

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("gaussian", "bernoulli")
    shift_invariant: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        counts, wins = statistics.counts, statistics.sums
        if statistics.setting.rewards == "gaussian":
            means = statistics.means
            sds = statistics.setting.sigma * jax.lax.rsqrt(jnp.maximum(counts, 1))
            is_leader = _leads(means + sds * noise.normal())
            attempt = _normal_attempt(_of(is_leader, means) - means, sds, is_leader)
            is_done = noise.flip(self.beta) | (counts == 0).any()
            return jnp.where(counts == 0, jnp.inf, _until_found(attempt, is_done, is_leader, noise))
        is_leader = _leads(noise.beta(wins, counts - wins, small_shapes=False))
        attempt = _beta_attempt(1 + wins, 1 + counts - wins, is_leader)
        return 1.0 * _until_found(attempt, noise.flip(self.beta), is_leader, noise)


def _leads(draws: jax.Array) -> jax.Array:
    """Return a mask of the largest draw. If rounding makes a tie, the last one wins."""
    places = jnp.where(draws == draws.max(), jnp.arange(len(draws)), -1)
    return jnp.arange(len(draws)) == places.max()


def _of(mask: jax.Array, values: jax.Array) -> jax.Array:
    """Return the value of the one arm that the mask selects."""
    return jnp.where(mask, values, 0).sum()


def _until_found(
    attempt: Attempt, is_found: jax.Array, chosen: jax.Array, noise: ArmNoise
) -> jax.Array:
    """Repeat `attempt` until it succeeds, and return its arm's mask, or `chosen` if `is_found`."""
    key, arms = noise.key(), len(chosen)

    def again(carry: tuple) -> tuple:
        return carry[0] + 1, *attempt(ArmNoise(generator.random_words(key, carry[0]), arms))

    # The limit on attempts is reached only if rewards are NaN, which is reported elsewhere.
    first = jnp.int32(0), is_found, chosen
    return jax.lax.while_loop(lambda x: ~x[1] & (x[0] < 200 * arms), again, first)[2]


def _beta_attempt(wins: jax.Array, losses: jax.Array, is_leader: jax.Array) -> Attempt:
    """Return an `Attempt` at the best of Beta(wins, losses) draws, given that the leader loses.

    Let a rival's logit be d above the leader's, and let u be the mean of the two, weighted by their
    counts. By Jensen's inequality their joint density is at most that of the pooled posterior at u,
    times exp(-rate d). So u and d are drawn from those laws, and kept with the ratio as the chance.
    """
    counts = wins + losses
    top_wins, top_losses, top_count = (_of(is_leader, x) for x in (wins, losses, counts))
    pooled_wins, pooled_losses = wins + top_wins, losses + top_losses
    share = counts / (counts + top_count)
    rate = top_count * share * (top_wins / top_count - wins / counts)
    pooled = pooled_wins / (counts + top_count), pooled_losses / (counts + top_count)
    log_masses = (
        _log_height(wins, losses, *pooled)
        + _log_height(top_wins, top_losses, *pooled)
        - _log_height(pooled_wins, pooled_losses, *pooled)
        - jnp.log(rate)
    )
    log_masses = jnp.where(is_leader, -jnp.inf, jnp.where(rate > 0, log_masses, 0))
    # Unless the envelopes have a mass below 1 in all, plain draws find a challenger sooner.
    is_rare = jnp.exp(log_masses).sum() < 1
    log_masses -= log_masses.max()

    def attempt(noise: ArmNoise) -> tuple[jax.Array, jax.Array]:
        is_rival = _leads(log_masses + noise.gumbel()) & is_rare
        above, below = wins + is_rival * top_wins, losses + is_rival * top_losses
        draws = noise.beta(above - 1, below - 1, small_shapes=False)
        middle, own_share, own_count = (_of(is_rival, x) for x in (draws, share, counts))
        exponentials = -jnp.log(noise.uniform())
        lead = exponentials[0] / _of(is_rival, rate)
        rise, fall = (middle * jnp.expm1(x * lead) for x in (1 - own_share, -own_share))
        is_kept = own_count * jnp.log1p(rise) + top_count * jnp.log1p(fall) < exponentials[1]
        draws = jnp.where(is_leader & is_rare, 0, draws)
        leads = _leads(jnp.where(is_rival, (middle + rise) / (1 + rise), draws))
        return (leads & jnp.where(is_rare, is_rival & is_kept, ~is_leader)).any(), leads

    return attempt


def _log_height(wins: jax.Array, losses: jax.Array, p: jax.Array, rest: jax.Array) -> jax.Array:
    """Return log(p^wins rest^losses / B(wins, losses)) for rest = 1 - p, without cancellation."""
    count = wins + losses
    # Only one of the two terms of this sum is not 0, and it is the form that loses no digits.
    pairs = (wins / count, p), (losses / count, rest)
    divergence = sum(kl(share, jnp.maximum(share, chance)) for share, chance in pairs)
    errors = stirling_error(count) - stirling_error(wins) - stirling_error(losses)
    return jnp.log(wins * losses / count / math.tau) / 2 + errors - count * divergence


def _normal_attempt(lags: jax.Array, sds: Any, is_leader: jax.Array) -> Attempt:
    """Return an `Attempt` at the best of normal draws, given that the leader loses.

    Their means are `lags` behind the leader's. A rival is proposed by a bound on its chance to beat
    the leader, the two are moved so that it does, and it is accepted if it beats the others too.
    """
    spreads = jnp.hypot(sds, leader_sd := _of(is_leader, sds))
    errors = lags / spreads
    in_tail = errors > _TAIL
    log_masses = jnp.where(in_tail, -(errors**2) / 2 - jnp.log(math.sqrt(math.tau) * errors), 0)
    log_masses = jnp.where(is_leader, -jnp.inf, log_masses)
    log_masses -= log_masses.max()

    def attempt(noise: ArmNoise) -> tuple[jax.Array, jax.Array]:
        # Also try a plain draw, which is likely to succeed in the cases where the proposal is not.
        plain, draws = _leads(sds * noise.normal() - lags), sds * noise.normal() - lags
        is_rival = _leads(log_masses + noise.gumbel())
        # Draw the rival's lead over the leader, in standard errors, from Marsaglia's envelope of
        # the tail.
        excess = -2 * jnp.log(noise.uniform())
        lead = excess / (jnp.sqrt(errors**2 + excess) + errors)
        change = jnp.where(in_tail, lead - (draws - _of(is_leader, draws)) / spreads, 0)
        moves = jnp.where(is_leader, -(leader_sd**2), is_rival * sds**2)
        moved = draws + moves * _of(is_rival, change / spreads)
        is_kept = ~in_tail | (noise.uniform() * (errors + lead) < errors)
        beats_the_rest = (
            moved >= jnp.where(is_leader & _of(is_rival, in_tail), -jnp.inf, moved).max()
        )
        is_plain = ~(plain & is_leader).any()
        is_accepted = (is_rival & is_kept & beats_the_rest).any()
        return is_plain | is_accepted, jnp.where(is_plain, plain, is_rival)

    return attempt
