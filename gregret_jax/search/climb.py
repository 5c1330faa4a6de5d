"""The optax loop: gradient ascent in log-gaps, from several starts at once."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
import optax
from scipy import special

from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.settings import on_the_host
from gregret_jax.evaluator import Slopes
from gregret_jax.options import SearchOptions
from gregret_jax.search.finish import pool
from gregret_jax.search.space import MARGIN, Candidate, Space, in_order


@dataclasses.dataclass(frozen=True)
class History:
    """Each start's climb. In a sampled search, `regret` is from the runs played up to then."""

    #: The regret at each step, `[steps, starts]`.
    regret: np.ndarray
    #: The gaps at each step, `[steps, starts, arms]`.
    gaps: np.ndarray
    #: The best mean at each step, `[steps, starts]`.
    best_mean: np.ndarray

    @classmethod
    def of(cls, space: Space, path: list[list[Candidate]], regret: np.ndarray) -> "History":
        """Return the history of climbs through these instances, `[steps][starts]`."""
        return cls(regret, *map(np.array, zip(*map(space.arrays, path), strict=True)))


@functools.lru_cache(maxsize=4)
def default_optimizer(steps: int) -> optax.GradientTransformation:
    return batched(optax.adam(optax.cosine_decay_schedule(0.12, steps), b1=0.8, b2=0.99))


def batched(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Check an optax optimizer, and return it compiled for several climbs at once."""
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise BadType(
            "optimizer must be an optax transformation such as optax.adam(0.1), got a "
            f"{type(optimizer).__name__}"
        )
    point = np.zeros(2, np.float32)
    try:
        jax.eval_shape(lambda x: optimizer.update(x, optimizer.init(x), x), point)
    except TypeError as error:
        raise BadType(
            "optimizer must need only gradients, as optax.adam does; a line search has no exact "
            "values to work with here"
        ) from error
    steps = (jax.jit(jax.vmap(step)) for step in (optimizer.init, optimizer.update))
    return optax.GradientTransformation(*steps)


class Ascent:
    """Gradient ascent on several points at once. `allowed` projects them after each step."""

    def __init__(
        self, optimizer: optax.GradientTransformation, point: np.ndarray, allowed: Callable
    ) -> None:
        self._optimizer, self._point, self._allowed, self._taken = optimizer, point, allowed, 0
        with on_the_host():
            self._state = optimizer.init(point)

    def up(self, gradient: np.ndarray) -> np.ndarray:
        """Take one step up the gradient, and return the new points."""
        with on_the_host():
            change, self._state = self._optimizer.update(-gradient, self._state, self._point)
        self._taken += 1
        if not np.isfinite(change := np.asarray(change)).all():
            raise BadValue(
                f"the optimizer returned NaN or infinity at step {self._taken}; check it"
            )
        self._point = self._allowed(self._point + change)
        return self._point


class Climbs(NamedTuple):
    """The results of gradient ascent from several starts."""

    #: Where each climb ended, averaged over its last quarter.
    ends: list[Candidate]
    #: The point of each climb that had the largest estimate.
    highest: list[Candidate]
    #: The instances at each step, `[steps][starts]`.
    path: list[list[Candidate]]
    history: History


def climb(
    space: Space,
    starts: Sequence[Candidate],
    options: SearchOptions,
    progress: Callable[[float], object] = lambda fraction: None,
) -> Climbs:
    """Climb from each start by gradient ascent, with every gap kept in its own piece of g.

    The optimizer sees the gradient of -log(regret) in the log-gaps and the height's logit, so its
    step size does not depend on the size of the problem.
    """
    steps = options.steps
    optimizer = (
        default_optimizer(steps) if options.optimizer is None else batched(options.optimizer)
    )
    low, high = space.pieces.around(np.array([start.gaps for start in starts]))
    edge = np.full((len(starts), 1), special.logit(1 - MARGIN))
    least, most = np.hstack([np.log(low), -edge]), np.hstack([np.log(high), edge])

    def instances_at(point: np.ndarray) -> list[Candidate]:
        # exp(log(x)) can fall on the wrong side of a jump at x.
        gaps = np.clip(np.exp(point[:, :-1]), low, high)
        heights = special.expit(point[:, -1]) if space.height_matters else np.ones(len(starts))
        return [
            dataclasses.replace(start.with_gaps(row), height=float(height))
            for start, row, height in zip(starts, gaps, heights, strict=True)
        ]

    point = np.array(
        [[*np.log(s.gaps), special.logit(np.clip(s.height, 0.03, 0.97))] for s in starts]
    )
    stepper = Ascent(optimizer, point, lambda point: np.clip(point, least, most))
    points, path, regrets, scales = [], [], [], []
    for step in range(steps):
        path.append(instances := instances_at(point))
        inside = space.arrays([*map(space.interior, instances)])
        slopes = space.evaluator.slopes(*inside, _falls(space, instances), step >= steps // 3)
        regrets.append(slopes.regret)
        scales.append(slopes.scale)
        # Normalise by the mean of recent estimates. This step's alone would shrink the effect of
        # rare costly runs.
        size = np.mean(scales[-10:], axis=0)[:, None]
        point = stepper.up(_gradient(space, instances, slopes) / np.where(size > 0, size, 1))
        points.append(point)
        progress((step + 1) / steps)
    history = History.of(space, path, np.array(regrets))
    highest = [path[step][i] for i, step in enumerate(history.regret.argmax(axis=0))]
    ends = instances_at(np.mean(points[-max(steps // 4, 1) :], axis=0))
    return Climbs(ends, highest, path, history)


def _falls(space: Space, instances: list[Candidate]) -> np.ndarray:
    """Return how far each mean falls in a typical step, as all gaps widen and the height drops."""
    drops = [
        2 * max(space.problem.span - max(x.gaps), 0) * x.height * (1 - x.height) for x in instances
    ]
    return space.arrays(instances)[0] + np.array(drops)[:, None]


def _gradient(space: Space, instances: list[Candidate], slopes: Slopes) -> np.ndarray:
    """Return the regret's gradient in each instance's log-gaps and in its height's logit."""
    by_mean, by_loss = in_order(instances, slopes.by_mean), in_order(instances, slopes.by_loss)
    by_shift = by_mean.sum(axis=1)
    gaps = np.array([instance.gaps for instance in instances])
    heights = np.array([instance.height for instance in instances])
    in_gaps = (space.pieces.slope(space.prices, gaps) * by_loss[..., 1:]).sum(axis=1) - by_mean[
        :, 1:
    ]
    if not space.order_matters:
        # Average the slopes of equal gaps, or noise would pull them apart.
        in_gaps = np.array([pool(*row) for row in zip(in_gaps, gaps, strict=True)])
    # The best mean is low + widest + (span - widest) height, so the widest gap moves every mean.
    widest = gaps.max(axis=1)
    is_widest = gaps == widest[:, None]
    in_gaps += is_widest * ((1 - heights) * by_shift / is_widest.sum(axis=1))[:, None]
    in_logit = by_shift * (space.problem.span - widest) * heights * (1 - heights)
    return np.column_stack([in_gaps * gaps, in_logit])
