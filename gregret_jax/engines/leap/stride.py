"""An inexact engine for screening instances, which raises the chosen arm's count by 1/32 a step.

A run then takes of the order of log T steps, however close its arms are. Its regret is slightly
off, so its results are never reported, and users cannot select it.
"""

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax.engines.base import Request
from gregret_jax.engines.job import Layout
from gregret_jax.engines.leap.cost import stride_costs
from gregret_jax.engines.leap.engine import Leap, Step
from gregret_jax.engines.leap.steps import Game, Leaping, play_at_once

_SHARE = 1 / 32


class Stride(Leap):
    name = "stride"
    time_exponent = 0.25

    def costs(self, request: Request, each: bool) -> np.ndarray:
        return stride_costs(request, each, _SHARE)

    def step(self, layout: Layout) -> Step:
        return _stride


def _stride(game: Game, state: Leaping, *randomness: jax.Array) -> Leaping:
    return play_at_once(game, state, lambda count: jnp.floor(_SHARE * count), *randomness)
