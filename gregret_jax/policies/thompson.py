"""Thompson sampling."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import PerArm, Real
from gregret_jax._support.declarations import keeps
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax.policies.base import Setting
from gregret_jax.policies.fields import option, parameter
from gregret_jax.policies.scores import ScorePolicy
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics
from gregret_jax.rewards.base import Beliefs
from gregret_jax.rewards.families.bernoulli import Bernoulli

_GAMMA_PRIOR, _NORMAL_PRIOR = ["prior_alpha", "prior_beta"], ["prior_mean", "prior_sd"]


def _flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise BadType(f"optimistic must be True or False, got {value!r}")
    return bool(value)


class Thompson(ScorePolicy):
    """Pull the arm with the largest draw from its posterior, under the family's conjugate prior.

    Thompson, "On the Likelihood that One Unknown Probability Exceeds Another in View of the
    Evidence of Two Samples". An arm has had N rewards, whose sum is S.

    | Rewards | Prior | Without one |
    |---|---|---|
    | Gaussian | N(prior_mean, prior_sd^2) | N(S / N, sigma^2 / N), after one pull of each arm |
    | Bernoulli | Beta(prior_alpha, prior_beta) | Beta(1 + S, 1 + N - S) |
    | Poisson | Gamma(prior_alpha, rate prior_beta) | Gamma(1 + S, rate N), likewise |
    | Exponential | The same, on 1 / mean | Gamma(N, rate S), likewise |

    Any other reward r in [0, 1] counts as a Bernoulli win with chance r, as in Agrawal and Goyal,
    "Analysis of Thompson Sampling for the Multi-armed Bandit Problem". `Empirical` rewards
    beyond [0, 1] are taken for Gaussian. A prior's parameter may be given as `per_arm` values.

    Two options are from Chapelle and Li, "An Empirical Evaluation of Thompson Sampling".
    `optimistic` raises a draw to at least the posterior's mean. `spread` multiplies the posterior's
    variance by about that much, as in Beta(a / spread, b / spread).
    """

    prior_alpha: Any = option("prior_alpha", checks.for_arms(checks.positive))
    prior_beta: Any = option("prior_beta", checks.for_arms(checks.positive))
    prior_mean: Any = option("prior_mean", checks.for_arms(checks.moderate))
    prior_sd: Any = option("prior_sd", checks.for_arms(checks.positive))
    spread: Real | None = option("spread", checks.positive)
    optimistic: bool = eqx.field(default=False, kw_only=True, static=True, converter=_flag)

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("posterior_draws",)
    symmetric: ClassVar[bool] = True

    def __check_init__(self) -> None:
        given = [name for name in _GAMMA_PRIOR + _NORMAL_PRIOR if getattr(self, name) is not None]
        if given not in ([], _GAMMA_PRIOR, _NORMAL_PRIOR):
            raise BadValue(
                f"Thompson got {' and '.join(given)}; give prior_alpha and prior_beta, or on "
                "Gaussian arms prior_mean and prior_sd"
            )

    @property
    def shift_invariant(self) -> bool:  # type: ignore[override]
        return self.prior_mean is None

    def initial_memory(self, setting: Setting, key: jax.Array) -> Any:
        """Return None, or if rewards are rounded to wins, each arm's wins and the coins' seeds."""
        lender = setting._family.lender("posterior_draws", setting.sigma)
        has_prior = self.prior_alpha is not None or self.prior_mean is not None
        if has_prior and getattr(self, lender.prior_names[0]) is None:
            names = " and ".join(lender.prior_names)
            raise BadValue(f"this prior does not suit {setting.rewards} arms; give {names}")
        if setting.rewards == "bernoulli" or not keeps(type(lender), Bernoulli, "posterior_draws"):
            return None
        return jnp.zeros(setting.arms, jnp.int32), generator.words_of(generator.stirred(key))

    def next_memory(self, statistics: ArmStatistics, arm: jax.Array, reward: jax.Array) -> Any:
        if statistics.memory is None:
            return None
        wins, seeds = statistics.memory
        is_win = generator.uniform(generator.hashed(seeds, statistics.t)) < reward
        return wins + ((jnp.arange(len(wins)) == arm) & is_win), seeds

    def check_size(self, arms: int, horizon: int) -> None:
        for name in _GAMMA_PRIOR + _NORMAL_PRIOR:
            self._prior(name, arms)

    def _prior(self, name: str, arms: int) -> Any:
        value = getattr(self, name)
        return checks.arm_values(name, value, arms) if isinstance(value, PerArm) else value

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        setting = statistics.setting
        lender = setting._family.lender("posterior_draws", setting.sigma)
        first, second = (self._prior(name, setting.arms) for name in lender.prior_names)
        beliefs = Beliefs(
            prior=None if first is None else (first, second),
            spread=1.0 if self.spread is None else self.spread,
            optimistic=self.optimistic,
            is_plain=first is None and self.spread is None and not self.optimistic,
        )
        sums = statistics.sums if statistics.memory is None else statistics.memory[0].astype(float)
        return lender.posterior_draws(sums, statistics.counts, noise, beliefs)


class EpsilonTS(ScorePolicy):
    """Thompson sampling that does not tell apart the means above 1 - epsilon, for Bernoulli arms.

    An arm whose mean is above 1 - epsilon scores that mean. Another scores (1 - epsilon) times a
    draw from Beta(1 + w, 1 + N - w), with w = floor(wins / (1 - epsilon)). Merlis and Mannor,
    "Lenient Regret for Multi-Armed Bandits".
    """

    epsilon: Real = parameter("epsilon", 0.1, checks.share_below_one, tune=(0, 0.5))

    supported_rewards: ClassVar[tuple[str, ...] | None] = ("bernoulli",)
    symmetric: ClassVar[bool] = True

    def score_arms(self, statistics: ArmStatistics, noise: ArmNoise) -> jax.Array:
        wins, counts = statistics.sums, statistics.counts
        stretched = wins / (1 - self.epsilon)
        # Allow for rounding, so that 9 / 0.9 is floored to 10 and not to 9.
        whole = jnp.round(stretched)
        stretched = jnp.where(jnp.abs(stretched - whole) <= 3e-7 * whole, whole, stretched)
        wins = jnp.minimum(jnp.floor(stretched), counts)
        draws = (1 - self.epsilon) * noise.beta(wins, counts - wins, False)
        return jnp.where(stretched > counts, statistics.means, draws)
