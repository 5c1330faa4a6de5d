"""`Objective`: what one run is charged, and how the charges of many runs make one number."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import equinox as eqx
import jax
import numpy as np

from gregret_jax._support.arrays import Array, array_size, as_real, namespace
from gregret_jax._support.declarations import as_built_in, is_library_code, rewritten_since
from gregret_jax._support.errors import BadType, BadValue, NotApplicable
from gregret_jax._support.tracing import digest_of, fingerprint
from gregret_jax.objectives.periods import Periods
from gregret_jax.objectives.survey import evaluate, require_zero_at_zero
from gregret_jax.objectives.transforms import (
    MAX_SCORES,
    G,
    Identity,
    Transform,
    batch_shape,
    losses,
)


class Objective(eqx.Module):
    """A quantity to measure in place of the mean g-regret. It is accepted wherever a g is.

    A run's outcome is the sum, over the arms, of its `charges` times `g` of the arm's gap. The
    objective's value is the mean of the outcomes' `terms`. Write either method or both. Every
    subclass takes `g` as a keyword, and it is the identity by default.
    """

    g: G = eqx.field(default=Identity(), kw_only=True)
    #: The name of the value in tables and figures.
    quantity: ClassVar[str] = "g-regret"
    #: The reason that an error gives when this is passed where only a function of the gap will do.
    _not_a_transform: ClassVar[str] = "got an Objective"
    #: Whether the value is the mean of the outcomes, so that `terms` need not be called.
    is_a_mean: ClassVar[bool] = True
    #: Whether an outcome is a sum over the pulls, which can be read at any round.
    charges_pulls: ClassVar[bool] = True

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if rewritten_since(cls, "is_a_mean") - {"charges"}:
            cls.is_a_mean = False
        if rewritten_since(cls, "charges_pulls") - {"terms"}:
            cls.charges_pulls = False
        if not as_built_in(cls):
            if rewritten_since(cls, "quantity"):
                cls.quantity = cls.__name__
            # Nothing is proved of a user's objective, whatever it inherits or says of itself.
            for name, member in _UNPROVED.items():
                setattr(cls, name, member)
        if "g" in vars(cls) and "g" not in inspect.get_annotations(cls):
            raise BadType(f"{cls.__name__} must not define g; pass it, as in {cls.__name__}(g=...)")

    def __check_init__(self) -> None:
        if isinstance(self.g, Objective):
            raise BadType(
                f"{type(self).__name__}'s g must be a function of the gap alone, such as Power(2); "
                f"got a {type(self.g).__name__}"
            )
        if not callable(self.g):
            batch_shape(self.g)

    def charges(self, runs: Any) -> Array:
        """Return how many times each arm is charged in each run, as `[*batch, runs, arms]`."""
        return runs.pulls

    def terms(self, outcomes: Array, weights: Array) -> Array:
        """Return one term for each run. Their weighted mean over the last axis is the value.

        `weights` has the shape of `outcomes`, and adds up to 1 along that axis. A term minus the
        value must be the run's influence function, since standard errors are computed from it.
        """
        return outcomes

    # The members below follow from those above. `Timed` overrides them.

    @property
    def metered(self) -> tuple[Any, ...]:
        """The losses that an engine must add up round by round."""
        return ()

    @property
    def is_sum(self) -> bool:
        """Whether the value is the mean of a sum over the pulls."""
        return self.is_a_mean and self.charges_pulls

    @property
    def additive_g(self) -> G | None:
        """g if the value is the mean g-regret, and otherwise None.

        Formulas, theorems and stored pull counts apply only to the mean g-regret.
        """
        return self.g if self.is_sum else None

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return batch_shape(self.g)

    @property
    def is_built_in(self) -> bool:
        return is_library_code(type(self)) and is_library_code(type(self.g))

    def checked_charges(self, runs: Any) -> Array:
        """Return `charges(runs)` as floats, after checking what a subclass has returned."""
        charges = self.charges(runs)
        if charges is not runs.pulls:
            _require_like(self, "charges", charges, runs.pulls)
            if namespace(charges) is np and np.min(charges) < 0:
                raise BadValue(f"{type(self).__name__}.charges must be at least 0; put a sign in g")
            charges = namespace(charges).asarray(charges, float)
        return charges

    def checked_terms(self, outcomes: Array, weights: Array | None = None) -> Array:
        """Return `terms`, checked. `weights` need not be normalised, and are equal by default."""
        if self.is_a_mean:
            return outcomes
        xp = namespace(outcomes, weights)
        weights = xp.broadcast_to(1.0 if weights is None else weights, outcomes.shape)
        terms = self.terms(outcomes, weights / weights.sum(axis=-1, keepdims=True))
        _require_like(self, "terms", terms, outcomes)
        return namespace(terms).asarray(terms, float)

    def outcomes(self, runs: Any, gaps: Array | None = None) -> Array:
        """Return each run's outcome, `[*batch, runs]`. `gaps` defaults to the runs' own gaps."""
        gaps = runs.gaps if gaps is None else gaps
        return charge(_losses(self.g, gaps, runs), self.checked_charges(runs), gaps.ndim)

    def outcomes_so_far(self, runs: Any) -> Array:
        """Return each run's outcome up to each checkpoint, as `[*batch, runs, checkpoints]`."""
        self.require_a_curve()
        return charge(_losses(self.g, runs.gaps, runs), runs.checkpoint_pulls, runs.gaps.ndim)

    def require_a_curve(self) -> None:
        if not self.charges_pulls:
            raise BadValue(
                f"{type(self).__name__} is defined only after the last round, so it has no "
                "curve; simulate each horizon"
            )

    def table(self, gaps: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """Return the cost of one charge at each gap in each round, `[*gaps.shape, rounds]`.

        The last axis has length 1 if the cost does not depend on the round.
        """
        return evaluate(self.g, gaps)[..., None]

    def profile(self, horizon: float, widest: float) -> G:
        """Return a g that approximates the largest cost of one charge over all rounds.

        A search tries the gaps at which this g jumps or bends. `widest` is the largest gap.
        """
        return self.g

    def envelope(self, side: int, horizon: float, widest: float) -> G:
        """Return a g whose regret is a proved upper (`side` 1) or lower (-1) bound on the value.

        If there is no such g, the one returned raises `NotApplicable` when it is called.
        """
        return _no_envelope(self) if self.additive_g is None else self.g

    def most_in_all(self, horizon: float, widest: float) -> float:
        """Return a proved upper bound on any run's outcome, or infinity if none is known."""
        return np.inf

    def periods(self, horizon: int, gaps: np.ndarray, widest: float) -> Periods:
        """Return the periods of rounds, and the loss in each, by which a search scores its runs.

        `gaps` holds a few gaps that span the range of the search.
        """
        return Periods(None, lambda gaps: evaluate(self.g, gaps)[..., None, :])

    def identity(self) -> str:
        """Return a digest that is equal for two objectives that compute the same thing."""
        with jax.enable_x64(True):
            g = fingerprint(self.g, 0.0).digest
        fields = {name: x for name, x in vars(self).items() if name != "g"}
        return digest_of([type(self).__qualname__, repr(fields), g])

    def spelt(self, describe: Callable[[Any], str]) -> str | None:
        """Return the command-line spelling, or None if the class and its fields determine it."""
        return None


def _no_envelope(objective: Objective, *_: float) -> G:
    return _NoEnvelope(type(objective).__name__)


_UNPROVED = {"additive_g": None, "envelope": _no_envelope, "most_in_all": Objective.most_in_all}

#: Anything that can be passed as `g`: a function of the gap, or an objective.
Loss: TypeAlias = G | Objective


def objective_of(g: Loss) -> Objective:
    """Return `g` as an objective. A function of the gap becomes its mean g-regret."""
    if isinstance(g, type) and issubclass(g, Objective):
        raise BadValue(f"g must be an instance, got the class; write {g.__name__}(...)")
    return g if isinstance(g, Objective) else Objective(g=g)


def _require_like(objective: Objective, method: str, found: Any, model: Array) -> None:
    """Raise unless what a method returned is finite and has the shape of `model`."""
    name = f"{type(objective).__name__}.{method}"
    if np.shape(found) != model.shape:
        raise BadValue(f"{name} must return shape {model.shape}, got {np.shape(found)}")
    if namespace(found) is np and not np.isfinite(found).all():
        raise BadValue(f"{name} returned NaN or infinity; look for an arm that was never pulled")


class _NoEnvelope(Transform):
    """A g that raises `NotApplicable` at every gap, even 0, so that no theorem applies."""

    name: str = eqx.field(static=True)

    def _loss(self, gap: Array, xp: Any) -> Array:
        raise NotApplicable(f"no bound is proved for {self.name}")


def _losses(g: G, gaps: Array, runs: Any) -> Array:
    """Return g at the gaps, which under a prior have an extra axis with one entry a run.

    In that case the batch axes of g are placed before the axis of the runs.
    """
    gaps = as_real("gaps", gaps)
    if gaps.ndim < runs.pulls.ndim:
        return losses(g, gaps)
    gaps = gaps.reshape((1,) * (len(batch_shape(g)) + 2 - gaps.ndim) + gaps.shape)
    found = losses(g, namespace(gaps).moveaxis(gaps, -2, 0))
    return namespace(found).moveaxis(found, 0, -2)


def regret_of(g: G, gaps: Array, pulls: Array) -> Array:
    """Return the g-regret of `pulls`, `[*batch, ..., arms]`, at `gaps`, `[*batch, arms]`."""
    return charge(losses(g, as_real("gaps", gaps)), pulls, gaps.ndim)


def charge(loss: Array, pulls: Array, shared_axes: int) -> Array:
    """Return the sum over the arms of `loss` times `pulls`.

    `shared_axes` is the number of axes of the gaps. Any further axes of `pulls`, such as runs
    and checkpoints, stand just before its axis of arms, and `loss` is broadcast over them.
    """
    xp = namespace(loss, pulls)
    # Convert to floats first, since JAX would overflow NumPy's int64 counts to int32.
    pulls = np.asarray(pulls) if xp is np else xp.asarray(pulls.astype(float))
    loss = xp.expand_dims(loss, tuple(range(-2, shared_axes - pulls.ndim - 2, -1)))
    shape = np.broadcast_shapes(loss.shape[:-1], pulls.shape[:-1])
    array_size("the regrets of each g in each run", shape, MAX_SCORES)
    regret = xp.einsum("...a,...a->...", loss, pulls) if xp is np else (loss * pulls).sum(axis=-1)
    # A traced simulation marks invalid input with pull counts of -1.
    return xp.where(pulls[..., 0] < 0, xp.nan, regret)


def require_free_at_zero(g: Loss, horizon: float = 1, widest: float = 1.0) -> None:
    require_zero_at_zero(objective_of(g).profile(horizon, widest))


def is_free_at_zero(g: Loss, horizon: float) -> bool:
    """Return whether pulling a best arm costs nothing, which every bound assumes."""
    return not evaluate(objective_of(g).profile(horizon, 1.0), np.zeros(1)).any()
