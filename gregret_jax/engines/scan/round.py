"""One round in every lane. Arrays are `[arms, lanes]`."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from gregret_jax._support.declarations import keeps
from gregret_jax._support.errors import BadType
from gregret_jax._support.generator import as_keys, random_words
from gregret_jax._support.xla_hints import computed_once
from gregret_jax.engines.job import Layout
from gregret_jax.engines.noise import Streams, fold_in_all
from gregret_jax.engines.pulled import Pulled
from gregret_jax.engines.scan.players import Player, Playing
from gregret_jax.rewards import RewardFamily
from gregret_jax.rewards.base import sums_scores


def play_round(
    player: Player, arms: "Arms", runs: Playing, noise: Any, randomness: Any, wanted: Any = None
) -> tuple[Playing, Pulled, jax.Array]:
    """Play one round, and return the new runs, the arm that each pulled, and what it observed.

    If `wanted` is given, the lanes where it is false stay as they were.
    """

    def kept(new: Any, old: Any) -> Any:
        if wanted is None:
            return new
        return jax.tree.map(lambda a, b: b if a is b else jnp.where(wanted, a, b), new, old)

    pulled = player.choose(runs, randomness, wanted)
    rewards, scores = arms.pay(noise, pulled, runs.pulls)
    observed = rewards if arms.full else pulled.take(rewards)
    add: Callable = (lambda x, more: kept(x + more, x)) if arms.full else pulled.add
    if runs.log_ratios is not None:
        before = runs.log_ratios, scores

        def weighed() -> tuple:
            ratios, true_scores = arms.weigh(pulled, observed, before[1])
            return jax.vmap(pulled.add)(before[0], ratios), true_scores

        # On an accelerator a branch waits for the host, so the weights are always computed there.
        if wanted is None:
            after = jax.lax.cond(runs.t < arms.weighed_until[0], weighed, lambda: before)
        else:
            after = weighed()
        runs, scores = runs._replace(log_ratios=after[0]), after[1]
    runs = runs._replace(
        t=kept(runs.t + 1, runs.t),
        pulls=pulled.add(runs.pulls, 1),
        total=runs.total._replace(recent=add(runs.total.recent, rewards)),
        reward_scores=None if scores is None else add(runs.reward_scores, scores),
    )
    own = kept(player.learn(runs, pulled, observed, randomness), runs.own)
    return runs._replace(own=own), pulled, observed


def recorded(layout: Layout, pulled: Pulled, observed: jax.Array) -> tuple:
    """Return one round's row of a trajectory: the arm, and the reward unless it is metered."""
    if layout.program.is_metered:
        return pulled.quick_arm, None
    return pulled.arm, observed


class Arms:
    """Draws the arms' rewards in every lane."""

    def __init__(self, layout: Layout, streams: Streams) -> None:
        self._lanes, self._family = layout.lanes, layout.program.family
        self.weighed_until: Any = layout.lanes.weighed_until
        #: Whether the policy sees every arm's reward.
        self.full = layout.program.outline.full_information
        # Under full information, an arm's pull number is the round.
        self._by_arm = layout.program.noise_by_arm and not self.full
        # Under bandit feedback one draw a round serves whichever arm is pulled.
        numbers = jnp.arange(len(layout.lanes.means))
        self._keys = fold_in_all(streams.rewards, numbers) if self.full else streams.rewards

    def noise_ahead(self, rounds: jax.Array) -> Any:
        """Return the noise for these rounds in advance, or None if it depends on the arm pulled."""
        rounds = rounds.reshape((-1,) + (1,) * self._keys.ndim)
        return None if self._by_arm else self._noise(random_words(self._keys, rounds))

    def _noise(self, words: tuple[jax.Array, jax.Array]) -> Any:
        if sums_scores(self._family.kind):
            return as_keys(words)
        return self._family.apply("draw_noise", {}, as_keys(words))

    def pay(self, noise: Any, pulled: Pulled, pulls: jax.Array) -> tuple[jax.Array, Any]:
        """Return the rewards and their scores: of every arm, or where cheaper of the pulled one."""
        kind, lanes, scores = self._family.kind, self._lanes, None
        if self._by_arm:
            number = pulled.take(pulls)
            noise = self._noise(random_words(self._keys, number, high=pulled.arm))
            if jnp.issubdtype(noise.dtype, jnp.floating):
                noise = computed_once(noise, jnp.minimum(number + 1, 1))
        is_bits = jnp.issubdtype(noise.dtype, jnp.integer)
        is_costly = is_bits or sums_scores(kind) or keeps(kind, RewardFamily, "reward_from")
        for_one_arm = pulled.take if is_costly else pulled.narrow
        narrow = jnp.asarray if self.full else for_one_arm
        # For a table lookup, read each field directly, so that XLA needs no separate kernel for it.
        field = pulled.peek if is_bits and not self.full else narrow
        fields = jax.tree.map(lambda x: x[0] if len(x) == 1 else field(x), lanes.fields)
        means = narrow(jnp.asarray(lanes.means))
        if sums_scores(kind):
            rewards, scores = self._family.apply("sample_and_score", fields, noise, means)
        else:
            rewards = self._family.apply("reward_from", fields, noise, means)
        if rewards.shape != means.shape:
            raise BadType(f"{kind.__name__}.sample must return one number")
        low, high = kind.support
        least, most = (0, 1) if rewards.dtype == bool else (-math.inf, math.inf)
        if low > least or high < most:
            # A reward outside the support becomes NaN, which is reported later. The bounds and some
            # policies rely on the support.
            rewards = jnp.where((rewards >= low) & (rewards <= high), rewards, jnp.nan)
        if is_bits:
            rewards = computed_once(rewards.astype(means.dtype), (noise | 1) != 0)
        return jax.tree.map(lambda x: x.astype(means.dtype), (rewards, scores))

    def weigh(self, pulled: Pulled, reward: jax.Array, scores: Any) -> tuple[jax.Array, Any]:
        """Return the reward's log-likelihood ratios for the alternative means, and its score."""
        fields, mean = jax.tree.map(
            lambda x: x[0] if len(x) == 1 else pulled.take(x),
            (self._lanes.fields, self._lanes.means),
        )
        shifts = jax.vmap(pulled.take)(jnp.asarray(self._lanes.alternatives)) - mean
        score = jnp.zeros_like(reward) if scores is None else scores

        def ratio(shift: jax.Array) -> jax.Array:
            value = self._family.apply("log_density_ratio", fields, reward, score, mean, shift)
            # Keep it finite, so that a reward that is impossible under the other means gives no NaN
            # in the sums.
            return jnp.where(shift == 0, 0, jnp.maximum(value, -1e4))

        back, true_score = jax.jvp(ratio, (shifts[0],), (jnp.ones_like(mean),))
        true_score = jnp.where(shifts[0] == 0, score, true_score)
        return ratio(shifts[1:]) - back, None if scores is None else true_score
