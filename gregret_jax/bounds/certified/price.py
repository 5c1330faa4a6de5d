"""The Lagrangian upper bound, and the search for its multiplier, which is called the price.

The best arm's index lies in one of some ascending bins. Each round is charged its bin's price, and
each pull of a worse arm is charged the amount by which g(gap) exceeds that price. Any price that
does not rise from bin to bin gives a valid bound, so only `bound_at` has to be rigorous.
"""

from typing import NamedTuple

import numpy as np

from gregret_jax._support.settings import stop_if_abandoned

_STEP, _MEMORY = 0.6, 0.97
# Smaller numbers are set to 0, since their products would be denormal, and those are slow.
_NEGLIGIBLE = 1e-18


class Account(NamedTuple):
    """Upper bounds on the rounds and pulls that are charged, after one forced pull of each arm."""

    worse_arms: int
    #: The rounds in which the best arm's index is below all bins, and then those in each bin.
    rounds: np.ndarray
    #: `[cells]`, the largest g on each cell of gaps.
    peaks: np.ndarray
    #: `[cells, bins]`, the pulls of an arm in that cell that are charged in that bin.
    pulls: np.ndarray


def bound_at(account: Account, price: np.ndarray) -> float:
    """Return the upper bound on the regret that this price gives."""
    paid = account.rounds @ np.append(account.peaks.max(), price)
    return float(paid + account.worse_arms * _excess(account, price).max())


def _excess(account: Account, price: np.ndarray) -> np.ndarray:
    """Return, for each cell of gaps, the loss of one worse arm that the price does not cover."""
    stop_if_abandoned()
    unpaid = np.maximum(account.peaks[:, None] - price.astype(account.peaks.dtype), 0)
    return account.peaks + np.einsum("cb,cb->c", account.pulls, unpaid)


def good_price(account: Account, steps: int = 300) -> np.ndarray:
    """Return a price that makes `bound_at` small.

    Multiplicative weights on the cells of gaps play against the best price for each mixture.
    """
    order = np.argsort(-account.peaks, kind="stable")
    # float32 takes half the time. It is precise enough once values are divided by the largest g.
    unit = account.peaks.max() or 1.0
    numbers = account.rounds, account.peaks[order] / unit, account.pulls[order]
    account = Account(account.worse_arms, *((x * (x > _NEGLIGIBLE)).astype("f4") for x in numbers))
    cells, bins = account.pulls.shape
    # Split g into layers by height. In each layer, the multiplier covers the bins below a cut, and
    # the arms' pulls the rest.
    layers = -np.diff(account.peaks, append=0)
    before = np.pad(np.cumsum(account.rounds[1:]), (1, 0))
    after = np.pad(np.cumsum(account.pulls[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
    mixture, average = np.full(cells, 1 / cells), None
    best = np.full(bins, account.peaks[0])
    least = bound_at(account, best)
    if not least > 0:
        return unit * best.astype(float)
    for step in range(steps):
        shares = np.float32(account.worse_arms * mixture[:, None])
        costs = before + np.cumsum(shares * after, axis=0)
        ending = np.bincount(costs.argmin(axis=1), layers, bins + 1)
        price = np.cumsum(ending[::-1])[::-1][1:]
        kept = min(_MEMORY, step / (step + 8))
        average = price if average is None else kept * average + (1 - kept) * price
        if step % 4 == 3 and (value := bound_at(account, average)) < least:
            best, least = average, value
        excess = _excess(account, price)
        gains = np.log(np.clip(excess / max(mixture @ excess, 1e-300), 0.2, 5))
        mixture = np.maximum(mixture * np.exp(_STEP * gains), _NEGLIGIBLE)
        mixture /= mixture.sum()
    return unit * best.astype(float)
