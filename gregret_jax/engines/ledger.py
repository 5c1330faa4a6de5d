"""Counts at checkpoints, kept by the compiled code so that it need not stop at each."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from gregret_jax._support.arrays import Array

#: Up to this many checkpoints, a CPU stops at each, since compiling a ledger would cost more.
FEW_CHECKPOINTS = 256


class Ledger(NamedTuple):
    """The pulls made between one checkpoint and the next, `[checkpoints, arms, lanes]`."""

    checkpoints: jax.Array
    pulls: jax.Array
    #: For an engine that records only changes of leader: the change, since the last checkpoint, in
    #: a one-hot mark of the arm that is pulled in every round.
    leads: jax.Array | None = None

    def with_rounds(self, rounds: jax.Array, is_played: jax.Array, arms: jax.Array) -> Self:
        """Return the ledger after pulls of `arms`, `[rounds, lanes]`. Rounds count from 0."""
        rows = jnp.where(is_played, self._rows(rounds), len(self.checkpoints))
        return self._replace(pulls=_added(self.pulls, rows[:, None], arms, 1))

    def with_leads(self, rounds: jax.Array, old: jax.Array, new: jax.Array) -> Self:
        """Return the ledger with `new` arms replacing `old` after `rounds`, `[changes, lanes]`."""
        rounds = rounds.astype(self.pulls.dtype)
        rows, arms = jnp.tile(self._rows(rounds), (2, 1)), jnp.vstack([old, new])
        signs = jnp.vstack([-1 * (rounds > 0), jnp.ones_like(rounds)])
        assert self.leads is not None
        return self._replace(
            pulls=_added(self.pulls, rows, arms, -signs * jnp.tile(rounds, (2, 1))),
            leads=_added(self.leads, rows, arms, signs.astype(self.leads.dtype)),
        )

    def _rows(self, rounds: jax.Array) -> jax.Array:
        method = "compare_all" if len(self.checkpoints) <= FEW_CHECKPOINTS else "scan_unrolled"
        return jnp.searchsorted(self.checkpoints, rounds, side="right", method=method)

    def counts(self) -> jax.Array:
        """Return each arm's pulls up to each checkpoint, by a scan, which beats `cumsum`."""

        def add_row(sums: Ledger, row: Ledger) -> tuple[Ledger, jax.Array]:
            sums = jax.tree.map(jnp.add, sums, row)
            leading = 0 if sums.leads is None else sums.leads * row.checkpoints
            return sums, sums.pulls + leading

        return jax.lax.scan(add_row, jax.tree.map(lambda x: jnp.zeros_like(x[0]), self), self)[1]


def _added(array: jax.Array, rows: jax.Array, arms: jax.Array, amounts: Array | int) -> jax.Array:
    return array.at[rows, arms, jnp.arange(arms.shape[1])].add(amounts, mode="drop")
