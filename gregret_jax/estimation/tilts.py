"""The laws that importance sampling draws from: a mixture of tilts of the instance.

A tilt lowers the better arms, or raises worse ones, or both, for a window of rounds. Each disaster
starts with such luck. docs/importance-sampling.md has the method.
"""

import itertools
import math
from types import ModuleType

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import Array
from gregret_jax._support.declarations import keeps
from gregret_jax.estimation.likelihood import Likelihood
from gregret_jax.estimation.recordings import Tilting
from gregret_jax.rewards.base import (
    Bandit,
    RewardFamily,
    by_arm,
    is_random,
    is_subgaussian,
    own_sigmas,
)

#: The share of untilted runs. It bounds every weight by its inverse.
PLAIN_SHARE = 0.25
# After a fit, this share of the runs is still spread over all tilts.
_UNFITTED_SHARE, _FITTING_STEPS = 0.12, 3
_DEPTHS = 10
# The rounds at which a tilt can end, in multiples of K.
_EARLY_ENDS = 1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 50, 70, 100, 200, 500
# The tilts that raise one worse arm, chosen at random. A row gives how far below the best mean the
# better arms end up, the same for the raised arm, and the widest gap that may be raised. All are in
# units of the gap of the most threatening worse arm, the rival.
_RAISE_ONE = np.array([[0, 0], [0.25, 0.25], [0.5, 0.5], [0.8, 0.8], [1, 0], [0, -0.6]])
_RAISE_ONE = np.column_stack([_RAISE_ONE, np.full(len(_RAISE_ONE), np.inf)])
# The tilts that raise all near rivals at once, with rows as in `_RAISE_ONE`. It takes that for an
# elimination policy to drop the best arm.
_RAISE_ALL = np.array([[0.5, 0.5, 1], [0.5, 0.5, np.inf], [0.67, 0.67, 1.2], [0.8, 0.8, 1.8]])
# If the likelihood must be computed reward by reward, which is slow, tilts end within this many
# rounds per arm. The first limit is for a sum over the pulls, the second for other objectives.
_WEIGHED_FOR_A_SUM, _WEIGHED_OTHERWISE = 64, 1024
_LUCKY_SHARE = 0.45
# A tilt is tried if its Kullback-Leibler divergence from the instance is between `_LEAST_NATS` and
# log T + `_SPARE_NATS`, and under `_MOST_NATS`.
_LEAST_NATS, _SPARE_NATS, _MOST_NATS = 1.5, 4.0, 36.0
# A tilt moves a mean at most this share of the way to the end of its range.
_ROOM = 0.98
# Log-likelihood ratios are clipped to this, so that their exponentials fit in float32.
_HUGE = 75.0


def early_windows(arms: int, horizon: int) -> np.ndarray:
    """Return the windows (0, end) in which a tilt may act, dense early on as a policy commits."""
    factors = np.append(_EARLY_ENDS, 1000 * 8.0 ** np.arange(15))
    ends = np.unique(np.minimum(arms * factors, horizon)).astype(np.int64)
    return np.column_stack([0 * ends, ends])


def late_windows(arms: int, horizon: int) -> np.ndarray:
    """Return late windows (start, end), for a policy that decides on its latest rewards alone.

    They are the later phases of halving the arms, and the last half, quarter and eighth of the run.
    """
    phases = np.linspace(0, 1, (arms - 1).bit_length() + 1)[1:]
    shares = [*itertools.pairwise(phases), (1 / 2, 1), (3 / 4, 1), (7 / 8, 1)]
    windows = np.unique(np.round(np.multiply(shares, horizon)).astype(np.int64), axis=0)
    return windows[(windows[:, 0] > 0) & (windows[:, 0] < windows[:, 1])]


def numbers_a_run(arms: int, horizon: int) -> int:
    """Return about how many numbers are in memory while one run's weight is computed."""
    return len(early_windows(arms, horizon)) * (_DEPTHS + len(_RAISE_ONE) + 6 * arms)


def needs_each_reward(bandit: Bandit) -> bool:
    """Return whether the family's likelihood needs every reward, and not only their sum."""
    return keeps(type(bandit), RewardFamily, "log_likelihood_ratio")


class Tilts:
    """The tilts for a batch of instances: shifts of the means, and windows of rounds.

    An array of `chances` has a probability for each pair of window and shift, and last for no tilt.
    """

    def __init__(
        self, bandit: Bandit, losses: Array, horizon: int, xp: ModuleType, is_sum: bool = True
    ) -> None:
        """Build the tilts. Each arm's loss in `losses` helps to choose the arms that are raised.

        If the objective `is_sum` over pulls, an event far rarer than 1 / T cannot matter, and one
        that comes late costs little.
        """
        nats = math.log(horizon) + _SPARE_NATS if is_sum else _MOST_NATS
        weighed = (_WEIGHED_FOR_A_SUM if is_sum else _WEIGHED_OTHERWISE) * bandit.arms
        last = min(horizon, weighed) if needs_each_reward(bandit) else horizon
        self._xp, self._windows, raises = xp, early_windows(bandit.arms, last), _RAISE_ONE
        if not is_sum:
            self._windows = np.vstack([self._windows, late_windows(bandit.arms, last)])
            raises = np.vstack([_RAISE_ALL, _RAISE_ONE])
        #: The rounds at which a window starts or ends.
        self._stops = np.setdiff1d(self._windows, 0)
        #: The first `_joint` tilts apply all their shifts. Each later one raises one random arm.
        self._joint = _DEPTHS + len(raises) - len(_RAISE_ONE)
        given = bandit.means, bandit.gaps, own_sigmas(bandit).clip(checks.MIN_SIGMA), losses
        means, gaps, sigmas, losses = xp.broadcast_arrays(*(xp.asarray(x, float) for x in given))
        rivals = _rivals(xp, gaps, xp.abs(losses), sigmas.max(axis=-1, keepdims=True))
        #: How far each tilt moves each mean, `[tilts, *batch, arms]`.
        self._shifts = _shifts(xp, bandit, means, gaps, sigmas, rivals, horizon, raises)
        is_joint = _by_tilt(np.arange(len(self._shifts)) < self._joint, gaps)
        #: A mask of the shifts that every run under a tilt has.
        self._is_shared = (self._shifts < 0) | is_joint
        divergences, self._factors = (self._shifts / sigmas) ** 2 / 2, None
        if not needs_each_reward(bandit):
            terms = Likelihood(bandit).terms(means, self._shifts)
            self._factors = xp.where(self._shifts == 0, 0, xp.stack(terms[:2]))
            divergences = self._factors[0] + self._shifts * self._factors[1]
        self.unfitted = self._unfitted(divergences, rivals[..., 0], nats)

    def _unfitted(self, divergences: Array, rival: Array, most_nats: float) -> Array:
        """Return default chances, even over the windows where a tilt is rare but not negligible."""
        xp, shifts, arms = self._xp, self._shifts, self._shifts.shape[-1]
        lucky = xp.where((shifts > 0) & ~self._is_shared, divergences, xp.inf).min(axis=-1)
        each = (divergences * self._is_shared).sum(axis=-1) + xp.where(lucky < xp.inf, lucky, 0)
        starts, ends = self._windows.T
        nats = each[..., None] * ((ends - starts) / arms).astype(float)
        # An arm that is lowered well below its rival is soon no longer pulled, so its divergence
        # stops growing.
        is_dropped = (shifts.max(axis=-1) <= 0) & (-shifts.min(axis=-1) > 1.15 * rival)
        is_short = (nats < most_nats) | (ends == ends[0])
        # If the family gives no likelihood terms, the divergence is only a lower bound, so no tilt
        # is ruled out as too mild.
        is_rare = nats > (0 if self._factors is None else _LEAST_NATS)
        allowed = xp.moveaxis(is_rare & (is_short | is_dropped[..., None]), 0, -1)
        sizes = [_DEPTHS, self._joint - _DEPTHS, len(_RAISE_ONE)]
        # It is not known which arms are still pulled in a late window, so every tilt of
        # `_RAISE_ALL` is tried there.
        is_tried_late = np.repeat([False, True, False], sizes) & (xp.moveaxis(each, 0, -1) > 0)
        allowed = xp.where(starts[:, None] > 0, is_tried_late[..., None, :], allowed)
        shares = np.repeat([1 - _LUCKY_SHARE, 1, _LUCKY_SHARE], sizes) / np.repeat(sizes, sizes)
        chances = allowed / xp.maximum(allowed.sum(axis=-2, keepdims=True), 1)
        chances = (chances * shares).reshape(*chances.shape[:-2], -1)
        total = chances.sum(axis=-1, keepdims=True)
        chances = (1 - PLAIN_SHARE) * chances / xp.maximum(total, 1e-9)
        return xp.concatenate([chances, xp.where(total > 0, PLAIN_SHARE, 1.0)], axis=-1)

    def tilting(self, chances: Array, uniforms: Array) -> Tilting:
        """Draw each run's tilt with these chances, from `uniforms` of shape `[2, *batch, runs]`."""
        xp = self._xp
        chosen = (xp.cumsum(chances[..., :-1], -1)[..., None, :] <= uniforms[0][..., None]).sum(-1)
        window, tilt = xp.divmod(chosen, len(self._shifts))
        shifts = xp.moveaxis(self._shifts, 0, -2)
        table = xp.broadcast_to(shifts, (*chosen.shape[:-1], *shifts.shape[-2:]))
        shift = xp.take_along_axis(table, tilt[..., None], axis=-2)
        places = xp.cumsum(shift > 0, axis=-1)
        is_lucky = places == xp.floor(uniforms[1][..., None] * places[..., -1:]) + 1
        shift = xp.where((shift < 0) | is_lucky | (tilt[..., None] < self._joint), shift, 0)
        rounds = xp.asarray(np.vstack([self._windows, [0, 0]]))[window]
        return Tilting(shift, rounds, self._stops, others=shifts if self._factors is None else None)

    def ratios(self, evidence: Array) -> Array:
        """Return each run's likelihood under each tilt, divided by that under the instance."""
        xp, (starts, ends) = self._xp, np.searchsorted(self._stops, self._windows).T
        if (is_late := self._windows[:, :1, None] > 0).any():
            evidence = evidence[..., ends, :, :] - is_late * evidence[..., starts, :, :]
        *batch, runs, windows, parts, arms = evidence.shape
        shifts = xp.moveaxis(self._shifts, 0, -2)
        # Sum by matrix products, since NumPy is slow to add along an axis as short as the arms.
        evidence = evidence.reshape(*batch, runs * windows, parts, arms)
        if self._factors is None:
            logs = xp.einsum("...rta,t...a->...rt", evidence, 1.0 * self._is_shared)
        else:
            factors = xp.moveaxis(self._factors * self._is_shared, (0, 1), (-3, -1))
            flat = evidence.reshape(*batch, runs * windows, -1)
            logs = flat @ factors.reshape(*factors.shape[:-3], parts * arms, -1)
        columns = [logs[..., : self._joint]]
        for tilt in range(self._joint, len(self._shifts)):
            if self._factors is None:
                own = evidence[..., tilt, :]
            else:
                per_count, per_residual = self._factors[:, tilt][..., None, :]
                own = evidence[..., 0, :] * per_count + evidence[..., 1, :] * per_residual
            is_raised = shifts[..., tilt, :, None] > 0
            count = is_raised.sum(axis=-2, keepdims=True)
            odds = xp.exp(xp.clip(own, -_HUGE, _HUGE)) @ (is_raised / xp.maximum(count, 1))
            columns.append(logs[..., tilt, None] + xp.log(odds + (count == 0)))
        ratios = xp.exp(xp.clip(xp.concatenate(columns, axis=-1), -_HUGE, _HUGE))
        ratios = ratios.reshape(*batch, runs, -1)
        return xp.concatenate([ratios, xp.ones_like(ratios[..., :1])], axis=-1)


def weights_of(ratios: Array, chances: Array) -> Array:
    """Return each run's importance weight against the whole mixture (the balance heuristic)."""
    return 1 / (ratios @ chances[..., None])[..., 0]


def fitted(ratios: Array, start: Array, unfitted: Array, targets: Array) -> Array:
    """Return the mixture's chances that best fit, in cross-entropy, the runs' `targets` masses.

    They are found by expectation-maximisation, as in Douc, Guillin, Marin and Robert, "Convergence
    of adaptive mixtures of importance sampling schemes", and mixed with defensive shares.
    """
    chances = start
    for _ in range(_FITTING_STEPS):
        chances = (
            chances * ((targets * weights_of(ratios, chances))[..., None, :] @ ratios)[..., 0, :]
        )
        chances = (chances + 1e-6 * start) / (chances.sum(axis=-1, keepdims=True) + 1e-6)
    plain = PLAIN_SHARE * (1 - _UNFITTED_SHARE)
    rest = 1 - plain - _UNFITTED_SHARE
    return rest * chances + _UNFITTED_SHARE * unfitted + plain * only_plain(start.shape[-1])


def only_plain(size: int) -> np.ndarray:
    """Return the chances that put all the mass on the last choice, which is no tilt."""
    return 1.0 * (np.arange(size) == size - 1)


def _rivals(xp: ModuleType, gaps: Array, losses: Array, sigma: Array) -> Array:
    """Return the two gaps that threaten most, by loss and the chance that all better arms lag."""
    order = xp.argsort(gaps, axis=-1)
    gaps, losses = (xp.take_along_axis(x, order, axis=-1) for x in (gaps, losses))
    first, second = (xp.cumsum(x, axis=-1) - x for x in (gaps, gaps**2))
    rarity = (np.arange(gaps.shape[-1]) * gaps**2 - 2 * gaps * first + second) / (2 * sigma**2)
    is_new = (xp.diff(gaps, axis=-1, prepend=0 * gaps[..., :1]) > 0) & (losses > 0)
    threat = xp.where(is_new, xp.log(xp.where(is_new, losses, 1)) - rarity, -xp.inf)
    two = xp.argsort(-threat, axis=-1, stable=True)[..., :2]
    two = xp.where(xp.take_along_axis(threat, two, axis=-1) > -xp.inf, two, two[..., :1])
    return xp.take_along_axis(gaps, two, axis=-1)


def _shifts(
    xp: ModuleType,
    bandit: Bandit,
    means: Array,
    gaps: Array,
    sigmas: Array,
    rivals: Array,
    horizon: int,
    raises: np.ndarray,
) -> Array:
    """Return how far each tilt moves each mean, `[tilts, *batch, arms]`.

    The first `_DEPTHS` tilts only lower the better arms. One follows for each row of `raises`.
    """
    (low, high), first = by_arm(bandit).own_support(means), rivals[..., :1]
    rivals = rivals[..., np.arange(_DEPTHS) % 2]
    # The shifts range from under the rival's gap, for a long unlucky spell, to several sigma, for
    # one very bad reward.
    sigma = xp.where(gaps < rivals.max(axis=-1, keepdims=True), sigmas, 0).max(-1, keepdims=True)
    terrible = math.log(horizon) + 3
    if is_subgaussian(type(bandit)):
        terrible = math.sqrt(2 * math.log(horizon)) + 1.5
    deepest = xp.maximum(sigma * terrible, 1.5 * rivals)
    height = xp.where(gaps == 0, means - low, 0).max(axis=-1, keepdims=True)
    # A mean may go nearer to the end of its range if the rival is there, as on exponential arms.
    room = xp.clip(rivals.max(axis=-1, keepdims=True) / (height + 1e-30), _ROOM, 1 - 1e-6)
    deepest = xp.minimum(deepest, room * height)
    ratio = xp.clip(0.6 * rivals / (deepest + 1e-30), 1e-4, 0.5)
    depths = xp.concatenate(
        [deepest * ratio ** np.linspace(0, 1, _DEPTHS), first * raises[:, 0]], -1
    )
    # Infinity marks the tilts that have no lucky arm.
    lucky = xp.concatenate([xp.full_like(rivals, xp.inf), first * raises[:, 1]], axis=-1)
    rivals = xp.concatenate([rivals, first * np.ones(len(raises))], axis=-1)
    depths, lucky, rivals = (xp.moveaxis(x, -1, 0)[..., None] for x in (depths, lucky, rivals))
    shifts = xp.where(gaps < rivals, xp.minimum(gaps - depths, 0), xp.maximum(gaps - lucky, 0))
    reach = _by_tilt(np.append(np.full(_DEPTHS, np.inf), raises[:, 2]), gaps)
    shifts = xp.where(gaps / reach <= rivals, shifts, 0)
    shifts = xp.clip(shifts, room * (low - means), _ROOM * (high - means))
    return xp.where(is_random(bandit) & (rivals > 0), shifts, 0)


def _by_tilt(values: np.ndarray, gaps: Array) -> np.ndarray:
    """Return one value per tilt, reshaped to broadcast against `[tilts, *batch, arms]`."""
    return values.reshape(-1, *[1] * gaps.ndim)


def lattice(xp: ModuleType, key: jax.Array, numbers: np.ndarray) -> Array:
    """Return two uniform numbers for each run, from a randomly shifted lattice over the runs."""
    words = xp.asarray(checks.key_words(key))
    word, found = words[..., -2:-1] * np.uint32(0x9E3779B9) + words[..., -1:], []
    for step in np.array([0x9E3779B9, 0x6A09E667], np.uint32):
        for _ in range(3):
            word = ((word ^ (word >> 16)) + step) * np.uint32(0x85EBCA6B)
        found.append(((numbers.astype(np.uint32) * step + word) >> 8) * 2.0**-24)
    return xp.stack(found)
