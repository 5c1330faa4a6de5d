"""Subgaussian rewards: normal, two-valued or constant."""

import math
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, generator
from gregret_jax._support.arrays import Array, PerArm, Real, namespace
from gregret_jax.rewards.classes import Law, RewardClass
from gregret_jax.rewards.families.bernoulli import log_ratio_of_wins

#: The least chance of either value. A rarer one would be drawn with too few digits.
LEAST_CHANCE = 1e-6


def two_valued_width(chance: Real) -> Array:
    """Return the greatest distance between two values whose noise is 1-subgaussian.

    It is from Kearns and Saul, "Large Deviation Methods for Approximate Probabilistic Inference".
    """
    xp, skew = namespace(chance), abs(1 - 2 * chance)
    # The formula tends to 2 as the two chances become equal.
    return xp.where(skew > 1e-8, 2 * xp.sqrt(xp.arctanh(skew) / xp.maximum(skew, 1e-8)), 2.0)


def _chance(value: Any) -> Any:
    if value is None:
        return None
    chance = checks.for_arms(checks.share)("chance", value)
    rule = "inside (0, 1), at least 1e-6 from either end (for a constant arm, set scale to 0)"
    checks.require("chance", chance, lambda x: np.abs(x - 0.5) <= 0.5 - 0.999 * LEAST_CHANCE, rule)
    return chance


class Subgaussian(RewardClass):
    """Arms with sigma-subgaussian noise. Policies play as on Gaussian arms with this `sigma`.

    The noise is `scale`, from 0 to 1, times a normal with the sd sigma. Given a `chance`, the
    normal's place is taken by the widest two-valued sigma-subgaussian law whose higher value has
    that chance. `scale` and `chance` take `per_arm` values, and a plain array is a batch.
    """

    sigma: Any = eqx.field(default=1.0, converter=checks.noise_scale)  # type: ignore[misc]
    scale: Any = eqx.field(
        default=1.0, converter=lambda x: checks.for_arms(checks.share)("scale", x)
    )
    chance: Any = eqx.field(default=None, converter=_chance)
    # An engine draws noise without any arm's `chance`, so it needs this to choose the kind.
    _is_normal: bool = eqx.field(default=True, init=False, static=True, repr=False)

    if TYPE_CHECKING:
        # These come from `derived_fields`.
        _centre = _rare = _jump = jnp.zeros(())

    support = (-math.inf, math.inf)
    family_name = plain_name = "gaussian"
    subgaussian = True

    def __post_init__(self) -> None:
        self._is_normal = self.chance is None
        super().__post_init__()

    def derived_fields(self) -> dict[str, Array]:
        """Return a two-valued arm's own mean, its rarer value's chance, and the jump to that."""
        if self._is_normal:
            return {}
        jump = self.own_sigma() * two_valued_width(self.chance)
        xp, is_high_rare = namespace(jump), self.chance < 0.5
        return {
            "_centre": self.means,
            "_rare": xp.where(is_high_rare, self.chance, 1 - self.chance),
            "_jump": xp.where(is_high_rare, jump, -jump),
        }

    def own_sigma(self) -> Real:
        return self.scale * self.sigma

    def own_support(self, mean: Array) -> tuple[Real, Real]:
        xp = namespace(vars(self), mean)
        if self._is_normal:
            reach = xp.where(self.scale > 0, xp.inf, 0)
            return mean - reach, mean + reach
        usual = self._centre - self._rare * self._jump
        return xp.minimum(usual, usual + self._jump), xp.maximum(usual, usual + self._jump)

    def draw_noise(self, key: jax.Array) -> jax.Array:
        words = generator.words_of(key)
        return (
            generator.box_muller(*words)
            if self._is_normal
            else generator.uniform_for_a_coin(words[0])
        )

    def reward_from(self, noise: jax.Array, mean: jax.Array) -> jax.Array:
        if self._is_normal:
            return mean + self.own_sigma() * noise
        # The two values are fixed, so a tilt of the mean moves their chances.
        is_rare = noise < self._rare + (mean - self._centre) / _unless_zero(self._jump)
        return self._centre + self._jump * (is_rare - self._rare)

    def log_likelihood_ratio(
        self, mean: jax.Array, shift: jax.Array, count: jax.Array, residual: jax.Array
    ) -> jax.Array:
        if self._is_normal:
            return shift * (residual - count * shift / 2) / _unless_zero(self.own_sigma()) ** 2
        jump = _unless_zero(self._jump)
        return log_ratio_of_wins(self._rare, shift / jump, count, residual / jump)

    @staticmethod
    def parameters_for(means: np.ndarray, laws: list[Law]) -> dict[str, Any]:
        scale = PerArm(np.array([0.0 if law.is_constant else 1.0 for law in laws]))
        if not any(law.chance for law in laws):
            return {"scale": scale}
        return {"scale": scale, "chance": PerArm(np.array([law.chance or 0.5 for law in laws]))}

    def arm_laws(self) -> list[str]:
        words = []
        for scale, chance, _ in np.broadcast(self.scale, self.chance, self.means):
            if scale == 0:
                words.append("constant")
            elif chance is None:
                words.append(f"normal with sd {scale * self.sigma:g}")
            else:
                width = scale * self.sigma * two_valued_width(chance)
                words.append(f"two values {width:.4g} apart, the higher with chance {chance:g}")
        return words


def _unless_zero(divisor: Any) -> jax.Array:
    """Return the divisor, with 1 in place of a constant arm's 0. Such an arm is never tilted."""
    return jnp.where(divisor == 0, 1, divisor)
