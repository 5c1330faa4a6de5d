"""Minimax lower bounds, after Mussi and Metelli, "Generalizing the Regret".

They hold for every policy with bandit feedback on Gaussian arms with means in [0, 1].
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from gregret_jax._support.arrays import ArrayLike, Values
from gregret_jax.bounds.conditions import needs, only_where
from gregret_jax.bounds.theorems.common import Sizes, parameter, sizes
from gregret_jax.bounds.theorems.general import over_surveys
from gregret_jax.objectives.survey import Survey, evaluate
from gregret_jax.objectives.transforms import G


def mm_theorem_1(*, horizon: ArrayLike, sigma: ArrayLike = 1.0, printed: bool = False) -> Values:
    """Return the lower bound T / (8 sqrt(e)) on the worse instance of `instances.theorem_1_pair`.

    It is for that pair's own g, which has g(0) = 1.
    The proof needs T >= 4 sigma^2, which the printed form leaves out.
    """
    _, horizon, sigma = sizes(2, horizon, sigma)
    least = 4 * sigma**2
    fits = needs(printed | (horizon >= least), "needs T >= 4 sigma^2 = {:g}", least)
    return only_where(horizon / (8 * np.sqrt(np.e)), fits)


def mm_equation_3(
    *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0, printed: bool = False
) -> Values:
    """Return the classical minimax lower bound (sigma / 27) sqrt((K-1) T), for T > K - 1.

    It is for the ordinary regret.
    The proof also needs T >= sigma^2 (K-1), which the printed form leaves out.
    """
    arms, horizon, sigma = sizes(arms, horizon, sigma)
    least = sigma**2 * (arms - 1)
    return only_where(
        sigma / 27 * np.sqrt((arms - 1) * horizon),
        needs(horizon > arms - 1, "needs T > K - 1 = {:g}", arms - 1),
        needs(printed | (horizon >= least), "needs T >= sigma^2 (K-1) = {:g}", least),
    )


def mm_theorem_4(
    g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0, printed: bool = False
) -> Values:
    """Return a minimax lower bound on the g-regret, for any g.

    It is the sup over D in (0, 1] of g(D/2) (T/16) (1 + log z) / z, or 0 if that is larger.
    Here z = T D^2 / (16 (K-1) sigma^2). The printed form is the sup itself, which can be negative.
    """
    sup = _sup_over_pairs(g, sizes(arms, horizon, sigma), lambda z: (1 + np.log(z)) / (16 * z))
    return only_where(sup if printed else np.maximum(sup, 0))


def mm_theorem_4_lambert(
    g: G, *, arms: ArrayLike, horizon: ArrayLike, sigma: ArrayLike = 1.0
) -> Values:
    """Return Theorem 4's stronger form: the sup of g(D/2) (T/8) W(2 z) / z, with Lambert's W."""
    size = sizes(arms, horizon, sigma)
    return only_where(_sup_over_pairs(g, size, lambda z: special.lambertw(2 * z).real / (8 * z)))


def _sup_over_pairs(
    g: G, size: Sizes, share_of_rounds: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return the sup over D of g(D/2) T `share_of_rounds(z)`, with z as in `mm_theorem_4`.

    Every D gives a valid lower bound, so trying only sampled gaps can loosen it but not break
    it.
    """

    def sup(g: G, sampled: Survey, size: Sizes) -> float:
        usable = (sampled.gaps <= 0.5) & (sampled.gaps > 1e-100)
        gaps, values, best = sampled.gaps[usable], sampled.values[usable], -np.inf
        for _ in range(3):
            z = size.horizon * gaps**2 / (4 * (size.arms - 1) * size.sigma**2)
            bounds = values * size.horizon * share_of_rounds(z)
            # The proof also uses an instance with gaps twice as large, so g must not be negative
            # there.
            bounds = np.where(evaluate(g, 2 * gaps) < 0, np.minimum(bounds, 0), bounds)
            peak = int(bounds.argmax())
            best = max(best, bounds[peak])
            gaps = np.linspace(gaps[max(peak - 1, 0)], gaps[min(peak + 1, len(gaps) - 1)], 256)
            values = evaluate(g, gaps)
        # Adding 0 turns -0 into 0.
        return best + 0.0

    return over_surveys(g, size, sup)


def mm_corollary_5(
    alpha: ArrayLike,
    *,
    arms: ArrayLike,
    horizon: ArrayLike,
    sigma: ArrayLike = 1.0,
    printed: bool = False,
) -> Values:
    """Return the lower bound of Theorem 4 in closed form, for g(gap) = gap^alpha.

    For alpha < 2 it is a power of T from T = 16 sigma^2 (K-1) exp(alpha / (2 - alpha)) on.
    Otherwise it is a logarithm, or 0. The printed form takes the power from a quarter of that T,
    says nothing below it, and lets the logarithm go negative.
    """
    alpha = parameter("alpha", alpha)
    arms, horizon, sigma = sizes(arms, horizon, sigma)
    variance = (arms - 1) * sigma**2
    log_z = np.log(horizon / (16 * variance))
    # Multiplied out, since the threshold overflows near alpha = 2.
    shifted = log_z + np.log(4) if printed else log_z
    is_power = (alpha < 2) & (shifted * (2 - alpha) >= alpha)
    a = np.where(is_power, alpha, 1.0)
    power = (variance / np.e) ** (a / 2) * horizon ** (1 - a / 2) / (2 ** (3 - a) * (2 - a))
    logarithm = variance * 0.5**alpha * (1 + log_z)
    if not printed:
        return only_where(np.where(is_power, power, np.maximum(logarithm, 0)))
    message = "needs T > 4 sigma^2 (K-1) exp(alpha / (2 - alpha)) at alpha = {:g}, got {:g}"
    covered = needs(is_power | (alpha >= 2), message, alpha, horizon)
    return only_where(np.where(is_power, power, logarithm), covered)
