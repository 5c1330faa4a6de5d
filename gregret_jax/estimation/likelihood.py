"""Likelihood ratios of finished runs under other means, from their pulls and reward sums."""

import contextlib
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import Array, is_staging, is_traced
from gregret_jax._support.settings import float64_on_the_host
from gregret_jax.engines.compiled import compiled
from gregret_jax.engines.identity import family_fingerprint
from gregret_jax.engines.job import Formulas
from gregret_jax.estimation.runs import Runs
from gregret_jax.policies import Policy
from gregret_jax.rewards.base import Bandit, varying_fields

# Arrays of any size go through one compiled function, in pieces of this size.
_PIECE = 4096


class Evidence(NamedTuple):
    """Each arm's number of rewards and their summed deviation from its mean.

    A run's likelihood depends only on these. Both are `[*batch, runs, arms]`.
    """

    counts: Array
    residuals: Array

    @classmethod
    def of(cls, played: Runs) -> Self:
        return cls(played.counts.astype(float), played._residuals)


def sees_only_gaps(policy: Policy, bandit: Bandit) -> bool:
    """Return whether adding a constant to all the means leaves the law of the pulls unchanged."""
    return policy.shift_invariant and bandit.normal_rewards


def quietest(shift: Array, shares: Array) -> Array:
    """Return the shift of the means less its average, weighted by the arms' `shares` of pulls.

    The gaps change as before, but the most observed arms hardly move. Otherwise the best arm's
    likelihood adds noise that grows like sqrt(T).
    """
    return shift - (shift * shares).sum(axis=-1, keepdims=True)


class Terms(NamedTuple):
    """The coefficients of an arm's count and residual in its log-likelihood ratio."""

    per_count: np.ndarray
    per_residual: np.ndarray
    #: The derivatives of `per_count` and `per_residual` in the shift of the mean.
    count_slope: np.ndarray
    residual_slope: np.ndarray


class Likelihood:
    """Computes the coefficients of log-likelihood ratios for a bandit's family of rewards."""

    def __init__(self, bandit: Bandit) -> None:
        self._fields, self._is_traced = varying_fields(bandit), is_traced(bandit) or is_staging()
        with contextlib.nullcontext() if self._is_traced else jax.enable_x64(True):
            digest = "" if self._is_traced else family_fingerprint(bandit).digest
        self._family = Formulas.of(bandit, digest)

    def terms(self, means: Array, shift: Array) -> Terms:
        """Return the `Terms` for moving `means` by `shift`. Both have the arms last."""
        if self._is_traced or is_traced(shift):
            rows = jnp.stack(jnp.broadcast_arrays(means, shift, *self._fields.values()))
            found = _terms(self._family, tuple(self._fields), rows.reshape(len(rows), -1))
            return Terms(*found.reshape(4, *rows.shape[1:]))
        arrays = np.broadcast_arrays(means, shift, *self._fields.values())
        shape, size = arrays[0].shape, arrays[0].size
        flat = np.pad(
            np.reshape(arrays, (len(arrays), size)), [(0, 0), (0, -size % _PIECE)], "edge"
        )
        with float64_on_the_host():
            function = compiled(_terms, (self._family, tuple(self._fields)), ())
            pieces = [function(piece) for piece in np.split(flat, flat.shape[1] // _PIECE, axis=1)]
        return Terms(*np.concatenate(pieces, axis=1)[:, :size].reshape(4, *shape))


def _terms(family: Formulas, names: tuple[str, ...], rows: jax.Array) -> jax.Array:
    means, shift, *values = rows
    fields, unit = dict(zip(names, values, strict=True)), jnp.eye(2)[..., None]

    def factors(shift: jax.Array) -> jax.Array:
        return family.apply("log_likelihood_ratio", fields, means, shift, *unit)

    return jnp.concatenate(jax.jvp(factors, (shift,), (jnp.ones_like(shift),)))
