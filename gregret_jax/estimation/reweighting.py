"""Play importance-weighted runs for just those entries of a batch that need them."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from gregret_jax.estimation.runs import PER_RUN, Runs, Sample
from gregret_jax.estimation.sampler import Sampler
from gregret_jax.estimation.weighting import (
    PILOT_RUNS,
    STORING,
    Accuracy,
    choose_tilts,
    is_exposed,
    is_tilted,
)


def exposed_entries(sampler: Sampler, plain: Runs) -> np.ndarray:
    """Return a mask of the entries where a disaster could matter beside these runs' regret."""
    gaps, among = plain.gaps.max(axis=-2) if sampler.has_prior else plain.gaps, np.array(False)
    for objective in sampler.objectives:
        losses = sampler.largest_losses(objective, gaps)
        usual = np.median(objective.outcomes(plain), axis=-1)
        among = among | is_exposed(objective, losses, sampler.horizon, usual)
    return among


def reweighted(
    sampler: Sampler,
    plain: Runs,
    key: jax.Array,
    runs: range,
    accuracy: Accuracy = STORING,
    among: Any = True,
) -> Sample | None:
    """Return weighted runs with these numbers, or None if no entry of the batch needs any.

    An entry that needs none keeps its `plain` runs, with weights of 1. `among` is a mask of the
    entries that get a pilot.
    """
    if sampler.has_prior:
        return _under_a_prior(sampler, key, runs, accuracy)
    batch, found = plain.pulls.shape[:-2], None
    entries = np.flatnonzero(np.broadcast_to(among, batch))
    size = max(sampler.lanes_at_once(True) // (2 * PILOT_RUNS), 1)
    for chosen in (entries[first : first + size] for first in range(0, len(entries), size)):
        chances = choose_tilts(
            *sampler.replace(checkpoints=None).entries(key, batch, chosen), accuracy
        )
        if chances is None:
            continue
        chosen, chances = chosen[is_tilted(chances)], chances[is_tilted(chances)]
        found = found or _repeated(plain, len(runs))
        (part, keys), done = sampler.entries(key, batch, chosen), 0
        for block, *_ in part.blocks(keys, runs, chances):
            end = done + block.played.pulls.shape[-2]
            for whole, piece in zip(_arrays(found), _arrays(block), strict=True):
                flat = whole.reshape(math.prod(batch), *whole.shape[len(batch) :])
                flat[chosen, done:end] = piece
            done = end
    return found


def _repeated(plain: Runs, runs: int) -> Sample:
    """Return a copy of the plain runs, cut or repeated to this number, with weights of 1."""
    *batch, played, _ = plain.pulls.shape
    copies = plain._each_run(lambda x: np.take(x, np.arange(runs) % played, len(batch)))
    return Sample(copies, np.ones((*batch, runs)))


def _under_a_prior(
    sampler: Sampler, key: jax.Array, runs: range, accuracy: Accuracy
) -> Sample | None:
    """Return weighted runs under a prior, or None if plain runs will do."""
    if (chances := choose_tilts(sampler, key, accuracy)) is None:
        return None
    blocks = [block.sample for block in sampler.blocks(key, runs, chances)]
    (first, *others), weights = zip(*blocks, strict=True)
    played = first._each_run(lambda *parts: np.concatenate(parts), *others)
    gaps = np.concatenate([each.gaps for each in (first, *others)])
    played = sampler.pooled_runs(dataclasses.replace(played, gaps=gaps))
    return Sample(played, sampler.pooled(np.concatenate(weights)))


def _arrays(sample: Sample) -> list[Any]:
    """Return every array of the sample that has an entry for each run."""
    return jax.tree.leaves([sample.weights, *(getattr(sample.played, name) for name in PER_RUN)])
