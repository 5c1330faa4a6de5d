"""The upper bound in which worse arms share only the rounds that the best arm leaves them.

A pull at level x is charged the price of the best arm's lowest index, scaled up for the rounds that
the best arm uses before it falls below x. The lowest index and that time are known only by their
separate laws, so the bound takes their worst coupling.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from gregret_jax.bounds.certified.price import Account

# The multiplier is optimised on a coarse grid, and the bound is then computed on the fine one.
_ROUGH_QUANTILES, _STRIDE, _TRIALS, _FINE_QUANTILES = 192, 8, 24, 768


class Passages(NamedTuple):
    """Upper bounds on the law of the best arm's first passage below the top of each bin."""

    #: The most rounds that are left to worse arms after a passage in each step of counts.
    left: np.ndarray
    #: `[steps, bins]`, the chance of a passage by the end of each step.
    chances: np.ndarray


class _Bound:
    """The bound as a function of the price. It is a proof only with a `stride` of 1.

    Here `account.pulls` counts the pulls in each bin or any higher one.
    """

    def __init__(self, account: Account, passages: Passages, quantiles: int, stride: int) -> None:
        lowest, levels = passages.chances[-1], np.arange(len(passages.chances.T))[::-stride][::-1]
        self._account, self._masses = account, lowest[levels] / quantiles
        self._levels, self._pulls = levels, account.pulls.T[(levels - stride // 2).clip(0)]
        shares = np.arange(quantiles) * self._masses[:, None]
        laws = zip(passages.chances.T[levels], shares, strict=True)
        steps = [np.searchsorted(law, own, "right") for law, own in laws]
        self._factors = (account.rounds.sum() / passages.left).take(steps, mode="clip")
        # The bin of each quantile, from the highest index down, so that the multipliers increase.
        bins = np.searchsorted(lowest, lowest[levels, None] - shares, "right")
        self._bins = np.minimum(bins, levels[:, None])

    def __call__(self, price: np.ndarray) -> float:
        """Return the bound for a price that does not rise from bin to bin."""
        worse_arms, rounds, peaks, _ = self._account
        # The part of a pull's loss that the multiplier does not cover, if the best arm is never
        # pulled. That is exact in the tails.
        unpaid = (rounds[1:, None] / rounds.sum() * np.maximum(peaks - price[:, None], 0)).cumsum(0)
        unpaid = unpaid[self._levels]
        for row, mass, bins, factors in zip(
            unpaid, self._masses, self._bins, self._factors, strict=True
        ):
            # The sum of the multipliers of the lowest 0, 1, 2, ... quantiles.
            paid = np.append(0, np.convolve(price[bins], factors)[: len(bins)])
            taken = np.searchsorted(np.diff(paid), peaks)
            np.minimum(row, mass * (taken * peaks - paid[taken]), out=row)
        rises = np.diff(np.maximum.accumulate(unpaid), axis=0, prepend=0)
        excess = peaks + np.einsum("bc,bc->c", rises, self._pulls)
        return float(rounds @ np.append(peaks.max(), price) + worse_arms * excess.max())


def least_bound(coarse: Account, fine: Account, passages: Passages, price: np.ndarray) -> float:
    """Return the least bound found by scaling and flattening `price`.

    `price` was tuned for the simpler bound in which worse arms may use every round.
    """
    rough = _Bound(coarse, passages, _ROUGH_QUANTILES, _STRIDE)
    mean = coarse.rounds[1:] @ price / coarse.rounds.sum()

    def adjusted(x: np.ndarray) -> np.ndarray:
        """Return the price with its mean scaled by `x[0]`, and a share `x[1]` made constant."""
        flat = np.clip(x[1], 0, 1)
        return abs(x[0]) * ((1 - flat) * price + flat * mean)

    def cost(x: np.ndarray) -> float:
        return rough(adjusted(x))

    # The second start is a constant multiplier, which is best for a bonus that stays large.
    start = min(np.array([0.94, 0.02]), np.array([0.9, 1]), key=cost)
    simplex = start + np.array([[0, 0], [-0.06, 0], [0, 0.03 if start[1] < 1 else -0.03]])
    options: Any = {"maxfev": _TRIALS, "initial_simplex": simplex}
    best = optimize.minimize(cost, start, method="Nelder-Mead", options=options)
    return _Bound(fine, passages, _FINE_QUANTILES, 1)(adjusted(best.x))
