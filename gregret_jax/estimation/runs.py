"""The result of a simulation."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import equinox as eqx
import numpy as np

from gregret_jax._support import checks
from gregret_jax._support.arrays import Array, is_traced
from gregret_jax._support.display import with_error
from gregret_jax._support.errors import BadValue
from gregret_jax._support.markup import Shown
from gregret_jax._support.settings import usual_settings
from gregret_jax.estimation import risk, swaps
from gregret_jax.estimation.estimate import (
    Estimate,
    at_least,
    linearised,
    sectioned_error,
    summarize,
    unseen_error,
    widened,
)
from gregret_jax.objectives.base import Loss, Objective, objective_of, regret_of
from gregret_jax.objectives.transforms import Identity

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_MOST_ARMS_SHOWN = 30
PER_RUN = (
    "pulls",
    "reward_sums",
    "checkpoint_pulls",
    "recommendation",
    "_residuals",
    "_totals",
    "_checkpoint_totals",
)


class Runs(eqx.Module, Shown):
    """Simulated runs. Pull counts do not depend on g, so one simulation scores every g.

    Attributes:
        pulls: `[*batch, runs, arms]`.
        reward_sums: `[*batch, runs, arms]`, the sum of each arm's observed rewards. Under full
            information that is one reward for every round, pulled or not.
        gaps: `[*batch, arms]`, or under a prior `[*batch, runs, arms]`.
        checkpoints: the rounds that were asked for, or None.
        checkpoint_pulls: `[*batch, runs, checkpoints, arms]`, or None.
        actions: `[*batch, runs, horizon]`, the arm pulled in each round, or None.
        rewards: `[*batch, runs, horizon]`, each round's reward, or None. Under full information
            it has a last axis for the arms.
        arm_names: the bandit's `names`, or None.
        horizon: the number of rounds.
        engine: the name of the engine that ran.
        recommendation: `[*batch, runs, arms]`, 1 at the arm that the policy's own `recommend` gave,
            and shared between arms that tied. It is None if the policy has no such method.
    """

    pulls: Array
    reward_sums: Array
    gaps: Array
    checkpoints: Array | None = None
    checkpoint_pulls: Array | None = None
    actions: Array | None = None
    rewards: Array | None = None
    horizon: int = eqx.field(static=True, kw_only=True)
    engine: str = eqx.field(static=True, kw_only=True)
    # Each arm's summed rewards less their means, or the score function if the family needs that.
    # They are stored, since subtracting later in float32 would lose the digits that the gradient
    # needs.
    _residuals: Array = eqx.field(repr=False, kw_only=True)
    recommendation: Array | None = None
    _sees_every_arm: bool = eqx.field(repr=False, default=False, static=True)
    # `[*batch, runs, ends, parts, arms]`, for tilted runs: each arm's count and residual so far, or
    # its log-likelihood ratios.
    _evidence: Array | None = eqx.field(repr=False, default=None)
    # `[*batch, runs, totals]`: the losses that were added up during play, such as a `Timed` g's.
    _totals: Array | None = eqx.field(repr=False, default=None)
    _checkpoint_totals: Array | None = eqx.field(repr=False, default=None)
    # The identity of the `Timed` loss behind each of those totals.
    _timed: tuple[str, ...] = eqx.field(repr=False, default=(), static=True)
    # The rewards' standard deviation, `[*batch]`. It is set only for Gaussian arms under bandit
    # feedback.
    _sigma: Array | None = eqx.field(repr=False, default=None)
    # The value of `centred_sums`, stored only if float32 has lost digits of `reward_sums`.
    _centred_sums: Array | None = eqx.field(repr=False, default=None)
    _has_density: bool = eqx.field(repr=False, default=True, static=True)

    # `_noting` sets these attributes. They are not fields, so that they stay out of the pytree.
    arm_names: ClassVar[tuple[str, ...] | None] = None
    _digest: ClassVar[str] = ""
    _disaster_check: ClassVar[Any] = None

    @property
    def counts(self) -> Array:
        """How many rewards of each arm were observed: `pulls`, or under full information T."""
        return 0 * self.pulls + self.horizon if self._sees_every_arm else self.pulls

    @property
    def centred_sums(self) -> Array:
        """`reward_sums` with one constant taken from every reward, for comparing the arms.

        Under `jit`, float32 cannot tell apart the sums of Gaussian rewards that are far from 0.
        """
        return self.reward_sums if self._centred_sums is None else self._centred_sums

    @property
    def _is_from_a_prior(self) -> bool:
        return self.gaps.ndim == self.pulls.ndim

    def _noting(self, **notes: Any) -> Self:
        """Set attributes that are not fields of the pytree, and return these same runs."""
        vars(self).update(notes)
        return self

    def _each_run(self, function: Callable, *others: Self) -> Self:
        """Return a copy with `function` applied to each per-run array, and to those of `others`."""
        names = (name for name in PER_RUN if getattr(self, name) is not None)
        arrays = {x: function(*(getattr(each, x) for each in (self, *others))) for x in names}
        return dataclasses.replace(self, actions=None, rewards=None, _evidence=None, **arrays)

    @usual_settings()
    def regret(self, g: Loss = Identity()) -> Array:
        """Return each run's g-regret, `[*batch, runs]`. A pull of a best arm costs g(0)."""
        return objective_of(g).outcomes(self)

    @usual_settings()
    def quantile(self, g: Loss = Identity(), level: float = 0.95) -> Estimate:
        """Estimate the g-regret that a share `level` of the runs do not exceed, `[*batch]`.

        It is `dominated` if fewer than 10 runs lie on one side of it.
        """
        return risk.quantile(self.regret(g), checks.level(level))

    @usual_settings()
    def cvar(self, g: Loss = Identity(), level: float = 0.95) -> Estimate:
        """Estimate the mean g-regret of the worst share 1 - `level` of the runs, `[*batch]`."""
        tail = risk.cvar(self.regret(g), checks.level(level))
        return Estimate(tail.mean, tail.stderr, tail.dominated | self.estimate(g).dominated)

    @usual_settings()
    def estimate(self, g: Loss = Identity()) -> Estimate:
        """Return the expected g-regret and its standard error, each `[*batch]`.

        Where a disaster too rare for these runs could matter, the first call plays a few hundred
        weighted runs to look for one. If it finds one, the error is widened to reach it.
        """
        return self._estimate(objective_of(g), so_far=False)

    @usual_settings()
    def curve(self, g: Loss = Identity()) -> Estimate:
        """Return the expected g-regret at each checkpoint, `[*batch, checkpoints]`."""
        if self.checkpoint_pulls is None:
            raise BadValue("these runs have no checkpoints; pass checkpoints= to simulate")
        return self._estimate(objective_of(g), so_far=True)

    def _estimate(self, objective: Objective, so_far: bool) -> Estimate:
        """Return the plain estimate, with its error widened if rare disasters may be missing."""
        plain = Sample(self, None).estimate(objective, so_far)
        if self._disaster_check and not is_traced(plain) and self._disaster_check.can_play(self):
            if (sample := self._disaster_check.weighted(self, objective)) is None:
                return plain
            is_weighted = sample.is_weighted[..., None] if so_far else sample.is_weighted
            true_error = sample.spread(objective, so_far) / self.pulls.shape[-2] ** 0.5
            return widened(plain, sample.estimate(objective, so_far), true_error, is_weighted)
        if not (so_far or objective.is_sum):
            return at_least(plain, unseen_error(objective, self, objective.outcomes(self)))
        if (sigma := self._sigma) is None or so_far or objective.additive_g is None:
            return plain

        def rarity(runs: slice) -> Array:
            pulls, residuals = self.pulls[..., runs, :], self._residuals[..., runs, :]
            return swaps.swap_rarity(self.gaps, pulls, residuals, sigma)

        unseen = swaps.unseen_pulls(self.gaps, self.pulls, rarity)[..., None, :]
        return swaps.widened(plain, regret_of(objective.additive_g, self.gaps, unseen)[..., 0])

    def to_pandas(self, g: Loss = Identity()) -> "pd.DataFrame":
        """Return a row for each run of each batch entry, with its g-regret, pulls and sums."""
        from gregret_jax.estimation.exports import as_pandas

        return as_pandas(self, g)

    def to_xarray(self, g: Loss = Identity()) -> "xr.Dataset":
        """Return a dataset of every array with named axes, each run's g-regret, and their mean."""
        from gregret_jax.estimation.exports import as_xarray

        return as_xarray(self, g)

    def to_latex(self, g: Loss = Identity()) -> str:
        """Return a LaTeX table of each arm's pulls, or for a batch of each entry's g-regret."""
        from gregret_jax.estimation.exports import as_latex

        return as_latex(self, g)

    def _arm_rows(self) -> list[tuple[str, str, str]]:
        """Each arm's name, gap and mean pulls, for runs without a batch."""
        columns = zip(self.gaps, map(summarize, np.asarray(self.pulls).T), strict=True)
        return [
            (
                str(self.arm_names[arm] if self.arm_names else arm),
                f"{gap:.7g}",
                with_error(pulls.mean, pulls.stderr),
            )
            for arm, (gap, pulls) in enumerate(columns)
        ]

    def _table(self) -> tuple:
        *batch, runs, arms = self.pulls.shape
        played = f"{runs:,} runs of {self.horizon:,} rounds on {arms} arms; {self.engine} engine."
        if batch or self._is_from_a_prior or arms > _MOST_ARMS_SHOWN:
            headings, rows, notes = self.estimate()._table()
            return headings, rows, [f"Ordinary regret of {played}", *notes]
        return ["arm", "gap", "mean pulls +- standard error"], self._arm_rows(), [played]


class Sample(NamedTuple):
    """Runs with their importance weights, `[*batch, runs]`, or None if they are plain."""

    played: Runs
    weights: Array | None

    @property
    def is_weighted(self) -> Array:
        return np.array(False) if self.weights is None else (self.weights != 1).any(axis=-1)

    def estimate(self, objective: Objective, so_far: bool = False) -> Estimate:
        """Estimate the objective at the horizon, or with `so_far` at each checkpoint."""
        outcomes, weights = self._outcomes(objective, so_far)
        estimate = summarize(linearised(objective, outcomes, weights))
        if not (so_far or self.played._has_density):
            estimate = at_least(estimate, unseen_error(objective, self.played, outcomes))
        return at_least(estimate, sectioned_error(objective, outcomes, weights))

    def spread(self, objective: Objective, so_far: bool) -> Array:
        """Return the standard deviation that plain runs would have, from these weighted ones."""
        outcomes, weights = self._outcomes(objective, so_far)
        terms = objective.checked_terms(outcomes, weights)
        weights = np.broadcast_to(1.0 if weights is None else weights, terms.shape)
        mean = np.average(terms, -1, weights, keepdims=True)
        return np.sqrt(np.average((terms - mean) ** 2, -1, weights))

    def _outcomes(self, objective: Objective, so_far: bool) -> tuple[Array, Array | None]:
        if not so_far:
            return objective.outcomes(self.played), self.weights
        weights = None if self.weights is None else self.weights[..., None, :]
        return objective.outcomes_so_far(self.played).swapaxes(-1, -2), weights
