"""The runs that a search has played, and their likelihood weights at other instances."""

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gregret_jax._support.memo import Memo
from gregret_jax.estimation.controls import steady_shares, usable
from gregret_jax.estimation.likelihood import Evidence, Likelihood, quietest, sees_only_gaps
from gregret_jax.policies import Policy
from gregret_jax.problem import Problem
from gregret_jax.rewards.base import sums_scores

# Runs are reused up to this Kullback-Leibler divergence, at which 5% of them are still effective.
_FARTHEST = 1.5
# Use only the nearest batches, enough of them to hold this share of the effective runs.
_KEPT = 0.9
# Within the divergence `_ALIKE`, an earlier batch's pull counts stand for a new batch's. The counts
# of `_TYPICAL_RUNS` runs are kept for that.
_ALIKE, _TYPICAL_RUNS = 0.7, 512
#: Once this many pull counts are stored, the oldest runs are no longer reused at other instances.
MOST_ENTRIES = 8_000_000


class Batch:
    """Runs on one instance. Batches with an equal `noise` label share their random numbers."""

    def __init__(
        self,
        *,
        noise: Hashable,
        means: np.ndarray,
        outcomes: np.ndarray,
        weights: np.ndarray | None,
        charges: np.ndarray,
        evidence: Evidence,
        controls: np.ndarray | None,
    ) -> None:
        """Store the runs. `charges` is `[runs, periods * arms]`, and `weights` is optional."""
        self.noise, self.means, self.outcomes = noise, means, outcomes
        self.is_weighted = weights is not None
        # These counts estimate how many of the batch's runs are effective at other instances.
        self.typical_counts = np.asarray(evidence.counts[:_TYPICAL_RUNS])
        self.mean_counts = np.asarray(evidence.counts).mean(axis=0)
        self._steady = np.ones(()) if controls is None else steady_shares(controls)
        self.weights = np.ones(len(outcomes)) if weights is None else weights
        self.mean_charges = self.weights @ charges / self.weights.sum()
        self.charges: np.ndarray | None = charges
        self.evidence: Evidence | None = evidence
        self._swapped: Memo[np.ndarray] = Memo(2)
        self._controls, self._fit = controls, tuple[np.ndarray, ...]()

    def judge_by(self, earlier: "Batch") -> None:
        """Estimate this batch's effective size from the pull counts of an earlier one nearby.

        With its own counts, a batch would get less weight when it holds more disasters: a bias.
        """
        own, self.typical_counts = self.typical_counts, earlier.typical_counts
        self.mean_counts = earlier.mean_counts
        earlier.typical_counts = max(earlier.typical_counts, own, key=len)
        # A control variate that was heavy-tailed in an earlier batch stays out, even if this batch
        # does not show that.
        self._steady = earlier._steady = np.minimum(self._steady, earlier._steady)

    def counts_if_leading(self, arm: int, is_peer: np.ndarray) -> np.ndarray:
        """Return the typical counts, with `arm`'s swapped in each run for its peers' largest."""
        counts = self.typical_counts

        def swapped() -> np.ndarray:
            peers, rows, found = np.flatnonzero(is_peer), np.arange(len(counts)), counts.copy()
            leaders = peers[counts[:, peers].argmax(axis=1)]
            found[rows, leaders], found[:, arm] = counts[:, arm], counts[rows, leaders]
            return found

        return self._swapped.get((arm, is_peer.tobytes(), len(counts)), swapped)

    def forget(self) -> None:
        """Free the arrays that are only needed to reuse these runs at other instances."""
        self.charges = self.evidence = self._controls = None
        self._fit, self.typical_counts, self._swapped = (), self.mean_counts[None], Memo(2)

    def corrected(self, influences: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the part of the influences' sum that the controls explain, and each run's rest.

        Each run is corrected by a fit to the others. One fit to all is biased by skewed runs.
        """
        if self._controls is not None:
            known, self._controls = usable(self._controls, self._steady), None
            centred = known - known.mean(axis=0)
            solver = centred @ np.linalg.pinv(centred.T @ centred, 1e-10)
            leverages = (solver * centred).sum(axis=1) + 1 / len(known)
            self._fit = known, solver, (solver * known).sum(axis=1), np.maximum(1 - leverages, 0.01)
        if not self._fit:
            return 0.0, influences
        known, solver, own_effects, others_shares = self._fit
        fitted = known @ (influences @ solver)
        residuals = influences - fitted
        explained = fitted - own_effects * (residuals - residuals.mean()) / others_shares
        return explained.sum(), influences - explained + explained.mean()


class Share(NamedTuple):
    """One batch's runs, reweighted to estimate the regret of one instance."""

    batch: Batch
    weights: np.ndarray
    outcomes: np.ndarray
    #: The `Terms` of the likelihood ratio from the batch's means to this instance's, stacked.
    terms: np.ndarray
    #: The mean square of the likelihood ratios that moved the batch to this instance.
    spread: float = 1.0

    @property
    def mean_charges(self) -> np.ndarray:
        if self.batch.charges is None:
            return self.weights.sum() * self.batch.mean_charges
        return self.weights @ self.batch.charges


class Archive:
    """Keeps the batches that a search has played, and reweights them to other instances."""

    def __init__(self, policy: Policy, problem: Problem, reuses_weighted: bool) -> None:
        """Start empty. Weighted runs are reused at other instances only if `reuses_weighted`."""
        self._reuses_weighted = reuses_weighted
        template = problem.bandit(np.zeros(problem.arms), problem.best_mean(0, 0.5))
        self._likelihood, self._support = Likelihood(template), template.support
        self.is_centred = sees_only_gaps(policy, template)
        self._reusable = not sums_scores(type(template))
        self._batches: list[Batch] = []
        #: The batches whose effective size comes from their own counts, as no earlier one was near.
        self._originals: list[Batch] = []

    def add(self, batches: list[Batch]) -> None:
        """Store new batches, which must be all weighted or all plain."""
        is_weighted = batches[0].is_weighted
        originals = [x for x in self._originals if x.evidence and x.is_weighted == is_weighted]
        if is_weighted and not self._reuses_weighted:
            originals = []
            for batch in batches:
                batch.forget()
        targets = np.array([batch.means for batch in batches])
        rows = (
            self._divergences(targets, originals)
            if originals
            else [([np.inf], None)] * len(targets)
        )
        for batch, (row, _) in zip(batches, rows, strict=True):
            if np.min(row) < _ALIKE:
                batch.judge_by(originals[np.argmin(row)])
            else:
                self._originals.append(batch)
        earlier, self._batches = self._batches, self._batches + batches
        sizes = [0 if x.charges is None else x.charges.size for x in self._batches]
        for batch, later in zip(earlier, np.cumsum(sizes[::-1])[::-1], strict=False):
            if later > MOST_ENTRIES:
                batch.forget()

    def means(self, gaps: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Return the instances' means, with the best at 0 if only the gaps matter."""
        return -gaps if self.is_centred else best[:, None] - gaps

    def shares(
        self, gaps: np.ndarray, best: np.ndarray, prices: np.ndarray, is_weighted: np.ndarray | None
    ) -> list[list[Share]]:
        """Return, for each instance, the nearby batches with weights that add up to 1.

        An instance gets weighted batches or plain ones, as `is_weighted` says. If that is None, all
        get plain batches that still hold their `evidence`.
        """
        batches = self._batches
        if is_weighted is None:
            batches = [x for x in batches if x.evidence and not x.is_weighted]
        if not batches:
            return [[] for _ in gaps]
        sizes = np.array([len(batch.outcomes) for batch in batches])
        kinds, found = np.array([batch.is_weighted for batch in batches]), []
        targets = self.means(gaps, best)
        for i, (row, terms) in enumerate(self._divergences(targets, batches)):
            if is_weighted is not None:
                row[is_weighted[i] != kinds] = np.inf
            # Take the nearest batches first, and stop when the others would add few effective runs.
            near = np.argsort(row, kind="stable")[: (row < _FARTHEST).sum()]
            worth, shares = sizes[near] * np.exp(-2 * row[near]), list[Share]()
            lacking = _KEPT * worth.sum()
            while lacking > 0 and near.size:
                count = np.searchsorted(worth.cumsum(), lacking) + 1
                chosen = [batches[j] for j in near[:count]]
                more = self._shares(
                    chosen,
                    targets[i],
                    divergences=row[near[:count]],
                    terms=terms[:, near[:count]],
                    loss=prices[i].ravel(),
                )
                lacking -= worth[:count] @ [share is not None for share in more]
                near, worth = near[count:], worth[count:]
                shares += filter(None, more)
            total = sum(share.weights.sum() for share in shares)
            found.append([Share(x.batch, x.weights / total, *x[2:]) for x in shares if total])
        return found

    def _divergences(self, targets: np.ndarray, batches: list[Batch]) -> Iterator[tuple[Any, Any]]:
        """Yield, for each target, each batch's divergence from it and `Terms` `[4, batches, arms]`.

        A divergence is infinite where the runs cannot be reweighted.
        """
        sources = np.array([batch.means for batch in batches])
        counts = np.array([batch.mean_counts for batch in batches])
        movable = np.array([self._reusable and batch.evidence is not None for batch in batches])
        step = max(500_000 // sources.size, 1)
        for first in range(0, len(targets), step):
            part = targets[first : first + step, None]
            divergences, terms = self._block_of_divergences(part, sources, counts, movable)
            yield from zip(divergences, terms.swapaxes(0, 1), strict=True)

    def _block_of_divergences(
        self, targets: np.ndarray, sources: np.ndarray, counts: np.ndarray, movable: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shift, (low, high) = targets - sources, self._support
        inside = (np.minimum(targets, sources) > low) & (np.maximum(targets, sources) < high)
        usable = ((shift == 0) | (inside & movable[:, None])).all(axis=-1)
        if self.is_centred:
            shift = quietest(shift, counts / counts.sum(axis=-1, keepdims=True))
        terms = np.array(self._likelihood.terms(sources, shift * usable[..., None]))
        terms[:2] = np.where(shift == 0, 0, terms[:2])
        # Take the divergence in both directions, since either can be large while the other is
        # small.
        forward = -(counts * terms[0]).sum(axis=-1)
        backward = (counts * (terms[0] + shift * terms[1])).sum(axis=-1)
        return np.where(usable, np.maximum(forward, backward), np.inf), terms

    def _shares(
        self,
        batches: list[Batch],
        target: np.ndarray,
        divergences: np.ndarray,
        terms: np.ndarray,
        loss: np.ndarray,
    ) -> list[Share | None]:
        """Return each batch reweighted to `target`, or None where its weights are too uneven."""
        means = np.array([batch.means for batch in batches])
        # `[batches, 3, arms]`: the factors of a log ratio that `_log_ratios` needs.
        factors = terms[[0, 1, 3]].swapaxes(0, 1)
        spreads = np.maximum(
            self._mean_square_weights(batches, means, target, factors), np.exp(2 * divergences)
        )
        found: list[Share | None] = []
        columns = (means == target).all(axis=1), spreads, factors, terms.swapaxes(0, 1)
        for batch, is_home, spread, own, all_terms in zip(batches, *columns, strict=True):
            if is_home or batch.evidence is None or batch.charges is None:
                found.append(Share(batch, batch.weights, batch.outcomes, all_terms))
            elif spread > math.exp(2 * _FARTHEST):
                found.append(None)
            else:
                counts, residuals = batch.evidence
                by_residual, luck = own[1:] @ residuals.T
                logs = self._log_ratios(own @ counts.T, luck) + by_residual
                # Weight each batch by the share of its runs that are effective.
                weights = batch.weights * np.exp(logs) / spread
                found.append(Share(batch, weights, batch.charges @ loss, all_terms, spread))
        return found

    def _mean_square_weights(
        self, batches: list[Batch], means: np.ndarray, target: np.ndarray, factors: np.ndarray
    ) -> np.ndarray:
        """Return each batch's mean squared likelihood ratio at `target`.

        It is predicted from the pull counts, since the heaviest weights may not have been sampled.
        """

        def given(counts: list[np.ndarray], factors: np.ndarray) -> np.ndarray:
            sizes = np.array(list(map(len, counts)))
            sums = np.hstack([own @ x.T for own, x in zip(factors, counts, strict=True)])
            squares = np.exp(np.minimum(-2 * self._log_ratios(sums), 50))
            return np.add.reduceat(squares, sizes.cumsum() - sizes) / sizes

        found, shift = given([batch.typical_counts for batch in batches], factors), target - means
        arms = np.abs(shift).argmax(axis=1)
        is_peer = np.abs(target[arms, None] - means) <= np.abs(shift).max(axis=1, keepdims=True)
        is_apart = is_peer & (shift != shift[np.arange(len(arms)), arms, None])
        if not (joining := np.flatnonzero(is_apart.any(axis=1))).size:
            return found
        # An arm whose mean moves up to others' may be pulled as often as they are, although it was
        # not in these runs.
        swapped = [batches[j].counts_if_leading(arms[j], is_peer[j]) for j in joining]
        peers = is_peer[joining].sum(axis=1)
        found[joining] += (given(swapped, factors[joining]) - found[joining]) / peers
        return found

    def _log_ratios(self, sums: np.ndarray, luck: np.ndarray | float = 0.0) -> np.ndarray:
        """Return each run's log-likelihood ratio, without the term that is linear in residuals.

        `sums` holds the products of the runs' pull counts with the three factors of the ratio.
        """
        logs, moved, information = sums
        # The policy ignores a common shift of all rewards, so that shift is integrated out of the
        # likelihood.
        return logs + moved * (moved / 2 - luck) / information if self.is_centred else logs


def effective_runs(shares: list[Share]) -> float:
    """Return the effective sample size of these reweighted batches together."""
    if shares and shares[0].batch.is_weighted:
        # Tilted runs have uneven weights by design, so count their number and not their effective
        # number.
        return sum(len(share.weights) / share.spread for share in shares)
    return 1 / sum(share.weights @ share.weights for share in shares) if shares else 0.0
