"""UCB with other confidence levels. t + 1 is the number of the coming round."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from gregret_jax._support import checks
from gregret_jax._support.arrays import Real
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import parameter
from gregret_jax.policies.moss import log_plus
from gregret_jax.policies.scores import BonusPolicy, IndexPolicy, ScorePolicy, where_pulled
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics


class AsymptoticUCB(BonusPolicy):
    """UCB with index mean + sigma sqrt(2 log f(t + 1) / N), where f(n) = 1 + n log(n)^2.

    Chapter 8 of Lattimore and Szepesvári, "Bandit Algorithms".
    """

    monotone_bonus: ClassVar[bool] = True

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        level = jnp.log1p((t + 1) * jnp.log1p(t) ** 2)
        return setting.sigma * jnp.sqrt(2 * level) * jax.lax.rsqrt(count)


class OCUCB(BonusPolicy):
    """Optimally confident UCB, with index mean + sigma sqrt(alpha log+(psi T / (t + 1)) / N).

    Lattimore, "Optimally Confident UCB: Improved Regret for Finite-Armed Bandits".
    """

    alpha: Real = parameter("alpha", 3.0, checks.non_negative, tune=(0.25, 8))
    psi: Real = parameter("psi", 2.0, checks.positive, tune=(1, 8))

    def bonus(self, count: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        level = log_plus(self.psi * setting.horizon / (t + 1))
        return setting.sigma * jnp.sqrt(self.alpha * level) * jax.lax.rsqrt(count)


class AdaUCB(IndexPolicy):
    """AdaUCB, whose index is mean + sigma sqrt(2 L(T / H) / N).

    H is the sum over arms j of min(N, sqrt(N N_j)), and L(x) = log((x + e) sqrt(log(x + e))).
    Lattimore, "Refining the Confidence Level for Optimistic Bandit Strategies". A round takes time
    in proportion to K^2.
    """

    shift_invariant: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True

    def index(
        self, means: jax.Array, counts: jax.Array, t: jax.Array, setting: Setting
    ) -> jax.Array:
        roots = jnp.sqrt(counts)
        if setting.arms <= 16:
            # A short sum is faster written out.
            shared = roots * sum(jnp.minimum(roots, other) for other in roots)
        else:
            shared = roots * jnp.minimum(roots, roots[:, None]).sum(axis=0)
        logarithm = jnp.log(setting.horizon / shared + jnp.e)
        return means + setting.sigma * jnp.sqrt((2 * logarithm + jnp.log(logarithm)) / counts)


class UCBV(ScorePolicy):
    """UCB-V, whose index is mean + sqrt(2 V E / N) + 3 c E / N.

    V is the empirical variance, and E = zeta log(t + 1).

    Audibert, Munos and Szepesvári, "Exploration-exploitation tradeoff using variance estimates in
    multi-armed bandits", for rewards in [0, 1].
    """

    zeta: Real = parameter("zeta", 1.2, checks.non_negative, tune=(0.1, 3))
    c: Real = parameter("c", 1.0, checks.non_negative, tune=(0.02, 2))

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("unit",)
    symmetric: ClassVar[bool] = True
    keeps_squares: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        level = self.zeta * jnp.log1p(statistics.t.astype(float)) / statistics.counts
        width = jnp.sqrt(2 * _variances(statistics) * level) + 3 * self.c * level
        return where_pulled(statistics, statistics.means + width, None)


class UCB1Tuned(ScorePolicy):
    """UCB1-Tuned, whose index is mean + sqrt(min(1/4, V + sqrt(2 log(t) / N)) log(t) / N).

    V is the empirical variance.

    Auer, Cesa-Bianchi and Fischer, "Finite-time Analysis of the Multiarmed Bandit Problem", for
    rewards in [0, 1].
    """

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("unit",)
    symmetric: ClassVar[bool] = True
    keeps_squares: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        level = jnp.log(statistics.t.astype(float)) / statistics.counts
        variances = jnp.minimum(_variances(statistics) + jnp.sqrt(2 * level), 1 / 4)
        return where_pulled(statistics, statistics.means + jnp.sqrt(variances * level), None)


def _variances(statistics: ArmStatistics) -> jax.Array:
    return jnp.maximum(statistics.squares / statistics.counts - statistics.means**2, 0)
