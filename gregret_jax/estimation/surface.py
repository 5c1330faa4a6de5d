"""The `Evaluator` that estimates regret by simulation, reusing all the runs so far.

Its estimates steer a search. None is reported, since choosing the largest would bias it.
"""

import collections
import itertools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.errors import BadValue
from gregret_jax._support.settings import on_the_host
from gregret_jax.engines import tiling
from gregret_jax.engines.base import Engine, Request
from gregret_jax.engines.choice import screening_engine
from gregret_jax.estimation.controls import controls
from gregret_jax.estimation.estimate import sectioned_error
from gregret_jax.estimation.likelihood import Evidence
from gregret_jax.estimation.reuse import MOST_ENTRIES, Archive, Batch, Share, effective_runs
from gregret_jax.estimation.runs import Runs
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import SEARCHING, choose_tilts, is_exposed, is_tilted
from gregret_jax.evaluator import Costs, Slopes
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.periods import Periods
from gregret_jax.objectives.survey import evaluate
from gregret_jax.problem import Problem

# Events that did not occur in n runs could still change a mean by about `_UNSEEN` / n of itself.
_UNSEEN = 2.0
# Until a disaster is found, at most `_MOST_PILOTS` instances get a pilot. Instances within `_NEAR`
# of each other, in log-gaps and height, share one.
_MOST_PILOTS, _NEAR = 48, 0.2
# Weighted runs are noisier, so an instance gets four times as many, up to a number in this range.
_FEWEST_WEIGHTED, _FEWEST_CONTROLLED = (64, 256), 128
# A climb whose regret is within the share `_CONTENDING` of the best gets runs until the slope of
# log(regret) has the error `_SLOPE_ERROR`. That finds a usual peak's value to about 0.1%.
_CONTENDING, _SLOPE_ERROR = 0.01, 0.035
# Climbs this close, in log-gaps and height, have met and share one estimate of the slope.
_MET = 0.03
# The estimate of one slope uses at most this many times `runs`.
_MOST_RUNS = 32


class _ByPeriods(Objective):
    """Wraps an objective, so that a search can price the pulls of each period of rounds."""

    inner: Objective
    pricing: Periods = eqx.field(static=True)

    is_a_mean: ClassVar[bool] = True

    def charges(self, runs: Runs) -> np.ndarray:
        """Return what each run is charged for, `[..., runs, periods, arms]`."""
        if self.pricing.ends is None:
            charges = np.asarray(self.inner.checked_charges(runs), float)[..., None, :]
        else:
            charges = np.diff(np.asarray(runs.checkpoint_pulls, float), axis=-2, prepend=0)
        if self.inner.is_a_mean or self.inner.charges_pulls or self.inner.metered:
            return charges
        # A user's outcome may be no sum of its charges, so scale them until they add up to it.
        totals = self._totals(runs, charges)
        scales = np.asarray(self.inner.outcomes(runs)) / np.where(totals != 0, totals, 1)
        return scales[..., None, None] * charges

    def outcomes(self, runs: Runs, gaps: None = None) -> np.ndarray:  # type: ignore[override]
        return self._totals(runs, self.charges(runs))

    def _totals(self, runs: Runs, charges: np.ndarray) -> np.ndarray:
        return np.einsum("...rpa,...pa->...r", charges, self.pricing.losses(np.asarray(runs.gaps)))

    @property
    def is_sum(self) -> bool:
        return self.inner.is_sum

    def checked_terms(self, outcomes: Any, weights: Any = None) -> Any:
        return self.inner.checked_terms(outcomes, weights)

    def profile(self, horizon: float, widest: float) -> Callable:
        return self.inner.profile(horizon, widest)


class Surface:
    """Estimates the regret of instances from runs played near them, and plays more if needed.

    The `sampler` says how runs are played, and its instances are replaced as needed. A slope is
    estimated from at least `runs` runs.
    """

    def __init__(
        self,
        sampler: Sampler,
        periods: Periods,
        problem: Problem,
        key: jax.Array,
        runs: int,
        looseness: float = 1.0,
    ) -> None:
        # A peak's value is off by the square of the slope's error.
        self._slope_error = _SLOPE_ERROR * math.sqrt(looseness)
        [self._objective], self._problem, self._runs = sampler.objectives, problem, runs
        self._steering, self._periods = _ByPeriods(self._objective, periods), periods
        self._template = sampler.replace(objectives=(self._steering,), checkpoints=periods.ends)
        self._profile = self._objective.profile(problem.horizon, problem.gap_range[1])
        self._entropy = np.asarray(checks.key_words(key)).tolist()
        #: How many keys have been drawn. Surfaces with the same key and count get the same noise.
        self.keys_drawn = 0
        # Weighted runs are slow to reuse, and only the scan of gaps needs that. It is run for
        # objectives that are not means.
        self._archive = Archive(sampler.policy, problem, not self._objective.is_a_mean)
        self.ignores_best_mean = self._archive.is_centred
        self._largest, self._wanted = 0.0, np.array(runs)
        #: The instances that had a pilot, each with the chances of its tilts if it needs any.
        self._pilots: list[tuple[np.ndarray, np.ndarray | None]] = []

    def work(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        return self._screening(gaps, best)[1]

    def estimate(
        self, gaps: np.ndarray, best: np.ndarray, runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        wanted = np.broadcast_to(wanted, len(gaps))
        if is_first := not self._largest:
            costs = self._costs_with_enough_runs(gaps, best, runs, wanted, [None] * len(gaps))
            self._largest = costs.scale.max()
        costs = self._costs_with_enough_runs(
            gaps, best, runs, wanted, self._chances(gaps, best, is_first)
        )
        self._largest = max(self._largest, (costs.scale - 2 * costs.stderr).max())
        return costs

    def _places(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Return each instance's log-gaps and height, in which distances are measured."""
        heights = np.zeros(len(best)) if self.ignores_best_mean else 2 * best / self._problem.span
        return np.column_stack([np.log(gaps + 1e-300), heights])

    def _chances(self, gaps: np.ndarray, best: np.ndarray, is_first: bool) -> list:
        """Return each instance's chances of tilts, or None for plain runs.

        Instances that are near each other share one pilot.
        """
        places, losses = self._places(gaps, best), evaluate(self._profile, gaps)
        exposed = is_exposed(self._objective, losses, self._problem.horizon, self._largest)
        is_tried = exposed.copy()
        if all(chances is None for _, chances in self._pilots):
            # Look for disasters on equal gaps first: if any instance has one, such an instance does
            # too.
            is_equal = ((gaps == 0) | (gaps == gaps.max(axis=1, keepdims=True))).all(axis=1)
            is_tried &= (is_first | is_equal) & (len(self._pilots) < _MOST_PILOTS)
        known, new = [place for place, _ in self._pilots], []
        for i in np.flatnonzero(is_tried):
            if not known or np.abs(known - places[i]).max(axis=1).min() > _NEAR:
                known.append(places[i])
                new.append(i)
        if new:
            sampler = self._sampler(gaps[new], best[new])
            found = choose_tilts(sampler, self._next_key(), SEARCHING, regret=self._largest)
            rows = (
                [None] * len(new) if found is None else [x if is_tilted(x) else None for x in found]
            )
            self._pilots += zip(places[new], rows, strict=True)
        if not self._pilots:
            return [None] * len(gaps)
        distances = np.array([np.abs(places - x).max(axis=1) for x, _ in self._pilots])
        is_near = exposed & (distances.min(axis=0) <= _NEAR)
        pairs = zip(distances.argmin(axis=0), is_near, strict=True)
        return [self._pilots[nearest][1] if near else None for nearest, near in pairs]

    def _costs_with_enough_runs(
        self, gaps: np.ndarray, best: np.ndarray, runs: int, wanted: np.ndarray, chances: list
    ) -> Costs:
        """Return the costs, after playing more on each `wanted` instance that lacks `runs` runs."""
        prices, is_weighted = self._periods.losses(gaps), np.array([x is not None for x in chances])
        found = self._archive.shares(gaps, best, prices, is_weighted)
        effective = np.array(list(map(effective_runs, found)))
        goals = np.where(wanted, runs, min(runs, _MOST_RUNS * self._runs // 4))
        fewest = np.clip(4 * runs, *_FEWEST_WEIGHTED)
        goals = np.where(is_weighted, np.maximum(goals, fewest), goals)
        is_short = (wanted | (effective == 0)) & (effective < 0.8 * goals)
        for short in (np.flatnonzero(is_short & kind) for kind in (~is_weighted, is_weighted)):
            if not short.size:
                continue
            # Round the new runs up to whole pairs of tiles.
            pairs = math.ceil((goals - effective)[short].sum() / (2 * self._runs))
            lacking = max(pairs * 2 * self._runs // len(short), 2)
            at_once = max(MOST_ENTRIES // (16 * prices[short].size), 2)
            tilts = np.array([chances[i] for i in short]) if is_weighted[short[0]] else None
            for first in range(0, lacking, at_once):
                self._play(gaps[short], best[short], min(at_once, lacking - first), tilts)
        if is_short.any():
            found = self._archive.shares(gaps, best, prices, is_weighted)
        if not all(found):
            # The new runs have pushed out of the archive the only ones that some instance had.
            return self._costs_with_enough_runs(gaps, best, runs, np.zeros_like(wanted), chances)
        return self._costs(gaps, prices, found)

    def _costs(self, gaps: np.ndarray, prices: np.ndarray, found: list[list[Share]]) -> Costs:
        """Return the instances' regrets and their covariance, from their reweighted batches."""
        (regret, sectioned), ratios = np.zeros((2, len(gaps))), np.ones(len(gaps))
        influences: dict[Any, dict[int, np.ndarray]] = collections.defaultdict(dict)
        for i, shares in enumerate(found):
            value, surprises = self._influences(shares)
            if not self._objective.is_a_mean:
                ratios[i] = abs(value) / (abs(sum(x.weights @ x.outcomes for x in shares)) + 1e-300)
                sectioned[i] = sectioned_error(self._objective, *_joined(shares))
            for share, surprise in zip(shares, surprises, strict=True):
                shift, surprise = share.batch.corrected(surprise)
                value, rows = value - shift, influences[share.batch.noise]
                rows[i] = rows.get(i, 0) + surprise
            regret[i] = value
        effective = np.array(list(map(effective_runs, found)))
        covariance = np.diag((_UNSEEN * regret / np.maximum(effective, 1)) ** 2)
        for rows in influences.values():
            stacked = np.array(list(rows.values()))
            covariance[np.ix_(list(rows), list(rows))] += stacked @ stacked.T
        covariance += np.diag(np.where(sectioned**2 > 4 * covariance.diagonal(), sectioned**2, 0))
        charges = np.array([sum(x.mean_charges for x in shares) for shares in found])
        pulls, largest_losses = charges.reshape(prices.shape), evaluate(self._profile, gaps)
        if self._periods.ends is not None:
            # Count each pull by its loss as a share of the largest, since cheap pulls say little
            # about the regret.
            pulls = pulls * np.maximum(
                prices / np.where(largest_losses != 0, largest_losses, 1)[:, None], 0
            )
        pulls = ratios[:, None] * pulls.sum(axis=1)
        stderr = np.sqrt(covariance.diagonal())
        return Costs(regret, stderr, np.abs(regret), pulls, covariance, influences)

    def _influences(self, shares: list[Share], factor: float = 1) -> tuple[float, list[np.ndarray]]:
        """Return the objective with all losses times `factor`, and each run's influence on it."""
        outcomes, weights = _joined(shares)
        terms = self._objective.checked_terms(factor * outcomes, weights)
        ends, value = (
            [0, *itertools.accumulate(len(x.weights) for x in shares)],
            float(weights @ terms),
        )
        influences = weights * (terms - value)
        return value, [influences[a:b] for a, b in itertools.pairwise(ends)]

    def slopes(
        self, gaps: np.ndarray, best: np.ndarray, falls: np.ndarray, is_late: bool
    ) -> Slopes:
        """Return the regrets and their slopes, from plain runs. Instances with too few get more."""
        prices = self._periods.losses(gaps)
        # Compare the losses too, since close gaps can lie on two sides of a jump.
        sizes = np.log(np.abs(prices).sum(axis=1) + 1e-300) / 2
        places = np.hstack([self._places(gaps, best), sizes])
        have_met = np.abs(places - places[:, None]).max(axis=2) < _MET
        own, follows = np.unique(have_met.argmax(axis=1), return_inverse=True)
        wanted = np.broadcast_to(self._wanted, len(gaps))[own]
        found = self._supported(gaps[own], best[own], prices[own], wanted)
        columns = zip(*map(self._slope, found, falls[own]), strict=True)
        regret, by_mean, by_loss, error, effective = (np.array(x)[follows] for x in columns)
        if is_late:
            size = np.abs(regret).max() + 1e-300
            # Allow for the error, so that a climb is not dropped because of noise.
            contends = regret + error / 2 >= regret.max() - _CONTENDING * size
            enough = effective * (error / size / self._slope_error) ** 2
            self._wanted = np.clip(contends * enough, self._runs, _MOST_RUNS * self._runs)
        return Slopes(regret, np.abs(regret), by_mean, by_loss.reshape(prices.shape))

    def _supported(
        self, gaps: np.ndarray, best: np.ndarray, prices: np.ndarray, wanted: np.ndarray
    ) -> list[list[Share]]:
        """Return each instance's plain runs, after playing more where it has under `wanted`."""
        found = self._archive.shares(gaps, best, prices, None)
        effective = np.array(list(map(effective_runs, found)))
        if short := int((effective < 0.99 * wanted).sum()):
            # Play an even number of tiles, so that the batch has the size that is already compiled.
            neediest = np.resize(np.argsort(effective / wanted, kind="stable"), short + short % 2)
            self._play(gaps[neediest], best[neediest], self._runs, apart=True)
        # New runs can wait for the next step, unless an instance has too few.
        if effective.min() < 0.99 * self._runs:
            return self._archive.shares(gaps, best, prices, None)
        return found

    def _slope(self, shares: list[Share], fall: np.ndarray) -> tuple:
        """Return one instance's regret and its slopes in the means and in the losses.

        The last two values are the standard error of the slope along `fall`, and the effective
        number of runs.
        """
        (regret, surprises), by_mean, variance = self._influences(shares), np.zeros(len(fall)), 0.0
        for (batch, _, _, terms, _), surprise in zip(shares, surprises, strict=True):
            assert batch.evidence is not None
            (counts, residuals), (*_, count_slope, residual_slope) = batch.evidence, terms
            # Multiply these out directly, so that the `[runs, arms]` array of scores is never
            # built.
            along = counts @ (count_slope * fall) + residuals @ (residual_slope * fall)
            if self._archive.is_centred:
                shift = (counts @ count_slope + residuals @ residual_slope) / (
                    counts @ residual_slope
                )
                along -= shift * (counts @ (residual_slope * fall))
                by_mean -= (surprise * shift) @ counts * residual_slope
            by_mean += surprise @ counts * count_slope + surprise @ residuals * residual_slope
            variance += surprise**2 @ along**2
        by_loss: Any = sum(share.mean_charges for share in shares)
        if not self._objective.is_a_mean:
            # A finite difference over a 10% change of the losses, which smooths a value that moves
            # in steps.
            rise = self._influences(shares, 1.05)[0] - self._influences(shares, 0.95)[0]
            by_loss = by_loss * rise / (0.1 * sum(x.weights @ x.outcomes for x in shares) or 1)
        return regret, by_mean, by_loss, math.sqrt(variance), effective_runs(shares)

    def _screening(self, gaps: np.ndarray, best: np.ndarray) -> tuple[Engine, np.ndarray]:
        """Return the fastest engine for these instances, and the cost of a run on each."""
        given, bandit = self._template, self._problem.bandit(gaps, best)
        request = Request(given.policy, bandit, given.horizon, noise_by_arm=given.noise == "arm")
        return screening_engine(str(given.engine), request)

    def _sampler(self, gaps: np.ndarray, best: np.ndarray) -> Sampler:
        engine = self._screening(gaps, best)[0]
        return self._template.replace(instances=self._problem.bandit(gaps, best), engine=engine)

    def _play(
        self,
        gaps: np.ndarray,
        best: np.ndarray,
        runs: int,
        chances: np.ndarray | None = None,
        apart: bool = False,
    ) -> None:
        """Play runs on these instances and archive them. They share their noise unless `apart`."""
        # An accelerator plays more runs in the same time, and later steps can reuse them.
        runs = max(runs, tiling.free_runs(self._problem.arms) // len(gaps))
        sampler = self._sampler(gaps, best)
        key = self._next_key(len(gaps)) if apart else self._next_key()
        played, weights = sampler.draw(key, range(runs), chances).sample
        counts, residuals = Evidence.of(played)
        if not np.isfinite(residuals).all():
            family = self._problem.family
            raise BadValue(f"{family} gave a score that is not finite; check its log_density")
        is_controlled = weights is None and runs >= _FEWEST_CONTROLLED
        known = controls(sampler.example, played) if is_controlled else None
        charges = self._steering.charges(played).reshape(len(gaps), runs, -1)
        outcomes = self._steering.outcomes(played)
        batches = [
            Batch(
                noise=(self.keys_drawn, i + 1 if apart else 0),
                means=means,
                outcomes=outcomes[i],
                weights=None if weights is None else np.asarray(weights[i]),
                charges=charges[i],
                evidence=Evidence(counts[i], residuals[i]),
                controls=None if known is None else known[i],
            )
            for i, means in enumerate(self._archive.means(gaps, best))
        ]
        self._archive.add(batches)

    def _next_key(self, *shape: int) -> jax.Array:
        # Not `jax.random.split`, which would compile for each shape.
        seeds = np.random.SeedSequence(self._entropy, spawn_key=(self.keys_drawn,))
        words, self.keys_drawn = seeds.generate_state(2 * math.prod(shape)), self.keys_drawn + 1
        with on_the_host():
            return jax.random.wrap_key_data(
                jnp.array(words.reshape(*shape, 2)), impl="threefry2x32"
            )


def _joined(shares: list[Share]) -> tuple[np.ndarray, np.ndarray]:
    """Return the outcomes and the weights of all these batches, each as one array."""
    return np.concatenate([x.outcomes for x in shares]), np.concatenate([x.weights for x in shares])
