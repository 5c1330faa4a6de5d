"""The engine that leaps over rounds, for one tile of lanes. It needs float64.

The leading arm is certain to keep the lead while its reward sum stays above a straight barrier. A
leap plays all those rounds in one step. docs/engines.md has the argument.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import PerArm, working_float
from gregret_jax.engines import hardware
from gregret_jax.engines.base import Reading, Request, Tile
from gregret_jax.engines.job import Layout
from gregret_jax.engines.leap.cost import leap_costs
from gregret_jax.engines.leap.leader import leader_kind
from gregret_jax.engines.leap.steps import Game, Leaping, epoch, leap
from gregret_jax.engines.ledger import FEW_CHECKPOINTS, Ledger
from gregret_jax.engines.noise import Streams, fold_in_all, tie_words
from gregret_jax.engines.pulled import pulled_arm
from gregret_jax.policies import BonusPolicy, EpochPolicy, Policy
from gregret_jax.policies.scores import adds_its_bonus, ignores_t, plays_as
from gregret_jax.rewards import Family
from gregret_jax.rewards.base import Bandit, draws_sums, sums_scores

# Noise is drawn for this many leaps at once.
BLOCK = 32


Step = Callable[..., Leaping]


class Leap:
    name = "leap"
    # Counts are float64, and one pull must still move a bonus by more than its rounding.
    max_horizon = 10**14
    needs_float64 = True
    # Near ties are the slowest case, and there a leap from round t covers about sqrt(t) rounds.
    time_exponent = 0.5

    def obstacle(self, request: Request) -> str | None:
        policy, bandit = request.policy, request.bandit
        if not (bandit.normal_rewards or draws_sums(type(bandit))):
            return "needs Gaussian or Bernoulli arms, or a family with sample_sum; use the scan"
        if sums_scores(type(bandit)):
            return "draws no single rewards, and a log_density needs each of them; use the scan"
        if not _can_leap(policy, bandit):
            return (
                "needs an EpochPolicy such as UCB2, or a BonusPolicy that sets monotone_bonus = "
                "True and whose index is the mean plus the bonus, or that sets monotone_index = "
                f"True, not {type(policy).__name__}"
            )
        if isinstance(getattr(policy, "sigma", None), PerArm):
            return "needs a policy with one sigma for all arms; use the scan"
        if policy.recommend:
            return "keeps no state from which a policy could recommend an arm; use the scan"
        if request.noise_by_arm:
            return 'does not support noise="arm"; use the scan'
        if request.timed:
            return "cannot charge a Timed g round by round; use the scan"
        if request.trajectory:
            return "records no trajectory; use checkpoints, or the scan"
        if hardware.platform() == "tpu":
            return "needs float64, which a TPU lacks; use the scan"
        if request.traced and working_float() != np.float64:
            return "needs float64; call it outside jit and vmap, or enable jax_enable_x64"
        return None

    def costs(self, request: Request, each: bool) -> np.ndarray:
        return leap_costs(request, each)

    def step(self, layout: Layout) -> Step:
        return epoch if plays_as(layout.program.outline, EpochPolicy) else leap

    def keeps_ledger(self, checkpoints: int, horizon: int) -> bool:
        return checkpoints > FEW_CHECKPOINTS

    def begin(
        self, layout: Layout, streams: Streams, horizon: jax.Array, checkpoints: jax.Array
    ) -> Tile:
        arms, lanes = layout.lanes.means.shape
        setting = layout.assumed_setting(horizon)
        kept = plays_as(layout.program.outline, BonusPolicy) and ignores_t(*layout.first(setting))
        state = Leaping(
            counts=jnp.zeros((arms, lanes)),
            means=jnp.zeros((arms, lanes)),
            indices=jnp.full((arms, lanes), jnp.inf, float) if kept else None,
            t=jnp.zeros(lanes),
            leaps=jnp.zeros(lanes, jnp.int64),
            leader=jnp.zeros(lanes, jnp.int32),
            rival_rate=jnp.zeros(lanes),
            caution=jnp.ones(lanes),
        )
        shape = len(checkpoints), arms, lanes
        ledger = Ledger(checkpoints, jnp.zeros(shape, jnp.int64), jnp.zeros(shape, jnp.int8))
        return Tile(streams, (setting, state), None, ledger if len(checkpoints) else None)

    def recommendation(self, layout: Layout, tile: Tile) -> None:
        return None

    def advance(
        self, layout: Layout, tile: Tile, stop: jax.Array, blocks: jax.Array
    ) -> tuple[Tile, Reading]:
        """Play until round `stop`. A leap may overshoot it, and the reading omits those rounds."""
        (setting, state), streams = tile.state, tile.streams
        game, kind = Game(layout, setting, stop), leader_kind(layout)
        step = self.step(layout)
        draw_keys = fold_in_all(streams.rewards, jnp.arange(kind.streams))

        def play_one(before: Leaping, randomness: tuple) -> tuple[Leaping, Any]:
            after = step(game, before, *randomness)
            return after, tile.ledger and (before.t, before.leader, after.leader)

        def play_block(carry: tuple) -> tuple:
            done, state, ledger = carry
            # Index the noise by each lane's own count of leaps, so that a waiting lane skips none.
            numbers = state.leaps + jnp.arange(BLOCK)[:, None]
            inputs = tie_words(streams.ties, numbers), kind.randomness(draw_keys, numbers)
            state, changes = jax.lax.scan(play_one, state, inputs)
            return done + 1, state, ledger and ledger.with_leads(*changes)

        def unfinished(carry: tuple) -> jax.Array:
            return (carry[0] < blocks) & (carry[1].t < stop).any()

        first = jnp.int32(0), state, tile.ledger
        _, state, ledger = jax.lax.while_loop(unfinished, play_block, first)
        # The rounds past `stop` all went to the latest leader.
        overshoot = jnp.maximum(state.t - stop, 0)
        pulls = pulled_arm(state.leader, state.counts).add(state.counts, -overshoot)
        reached = jnp.minimum(state.t.min(), stop).astype(jnp.int64)
        sums = (state.counts * state.means,)
        reading = Reading(reached, pulls.astype(jnp.int64), sums, counts=state.counts)
        return Tile(streams, (setting, state), None, ledger), reading


def _can_leap(policy: Policy, bandit: Bandit) -> bool:
    by_arm = plays_as(policy, BonusPolicy)
    if by_arm and getattr(policy, "monotone_index", False):
        return True
    monotone = by_arm and getattr(policy, "monotone_bonus", False)
    has_bonus = monotone or plays_as(policy, EpochPolicy)
    return has_bonus and adds_its_bonus(policy, bandit.arms, Family.fixed(bandit))
