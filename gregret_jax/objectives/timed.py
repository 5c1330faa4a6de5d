"""A loss that depends on the round as well as on the gap."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support import checks, lookup
from gregret_jax._support.arrays import Array, Real, namespace
from gregret_jax._support.declarations import is_library_code
from gregret_jax._support.errors import BadType, BadValue
from gregret_jax._support.settings import usual_settings
from gregret_jax._support.tracing import program_of
from gregret_jax.objectives.base import Objective
from gregret_jax.objectives.envelope import Envelope, Rounds, loss_table
from gregret_jax.objectives.periods import Periods, averaged
from gregret_jax.objectives.survey import evaluate
from gregret_jax.objectives.transforms import G, Identity, batch_shape


class Timed(Objective):
    """A g that changes with time: a pull in round t = 1, ..., T costs `f(gap, t)`.

    Write `f` with `jax.numpy`, for one gap and one round. Both are floats. It goes wherever a g
    does in `measure`, `expected_regret`, `bayes_regret`, `worst_case`, `tune`, `train`, `compare`
    and the bounds. To score the runs of `simulate`, pass it there as `timed` first.
    """

    f: Callable[[Any, Any], Any]

    g: ClassVar[G] = Identity()  # type: ignore[misc]
    _not_a_transform = "a Timed g also depends on the round"
    is_a_mean: ClassVar[bool] = True
    charges_pulls: ClassVar[bool] = True

    def __check_init__(self) -> None:
        try:
            inspect.signature(self.f).bind(0.0, 1.0)
        except TypeError:
            raise BadType(
                f"Timed needs a function of the gap and the round, as in lambda gap, t: gap / t; "
                f"got {self.f!r}"
            ) from None
        try:
            with jax.enable_x64(True), usual_settings():
                shape = jax.eval_shape(lambda gap, t: self._loss(gap, t), 0.0, 1.0).shape
        except jax.errors.JAXTypeError as error:
            raise BadType(
                "Timed's function is not traceable; use jax.numpy, with jnp.where in place of `if` "
                f"({type(error).__name__})"
            ) from error
        except (TypeError, IndexError) as error:
            cause = " ".join(str(error).split())[:100]
            raise BadType(
                f"Timed's function failed ({cause}); the gap and t are floats, so index a JAX "
                "array with t.astype(int)"
            ) from error
        if shape:
            raise BadValue(
                f"Timed's function must return one number, got shape {shape}; loop on it"
            )

    @classmethod
    def discount(cls, gamma: float, g: G = Identity()) -> Self:
        """Return the loss gamma^(t - 1) g(gap), for gamma in (0, 1]."""
        return cls(Discount(gamma, g=g))

    @classmethod
    def burn_in(cls, rounds: float, g: G = Identity()) -> Self:
        """Return the loss that is 0 for the first `rounds` rounds, and g(gap) afterwards."""
        return cls(BurnIn(rounds, g=g))

    @classmethod
    def tolerance(cls, epsilon: float, decay: float = 0.5, g: G = Identity()) -> Self:
        """Return the loss g(max(0, gap - epsilon / t^decay))."""
        return cls(Tolerance(epsilon, decay, g=g))

    def _loss(self, gap: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.asarray(self.f(gap, t)).astype(float)

    @property
    def metered(self) -> tuple[Self]:
        return (self,)

    @property
    def additive_g(self) -> None:
        return None

    @property
    def is_built_in(self) -> bool:
        if not isinstance(self.f, Schedule):
            return False
        return all(is_library_code(type(part)) for part in (self, self.f, self.f.g))

    def outcomes(self, runs: Any, gaps: Array | None = None) -> Array:
        place = self._place(runs)
        return runs._totals[..., place]

    def outcomes_so_far(self, runs: Any) -> Array:
        place = self._place(runs)
        return runs._checkpoint_totals[..., place]

    def _place(self, runs: Any) -> int:
        """Return the index of this loss among those that were added up in play."""
        if (identity := self.identity()) not in runs._timed:
            raise BadValue(
                "pull counts do not say when each pull came, so these runs cannot be scored with "
                "this Timed g; pass it to simulate as timed="
            )
        return runs._timed.index(identity)

    def table(self, gaps: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        return loss_table(self._loss, gaps, rounds)

    def profile(self, horizon: float, widest: float) -> G:
        return self._largest(horizon, widest, is_proved=False)

    def envelope(self, side: int, horizon: float, widest: float) -> G:
        if side > 0:
            return self._largest(horizon, widest, is_proved=True)
        return Envelope(Rounds.of(self._loss, horizon, widest), -1, True)

    def _largest(self, horizon: float, widest: float, is_proved: bool) -> G:
        """Return a g that bounds the loss from above in every round."""
        rounds, f = Rounds.of(self._loss, horizon, widest), self.f
        # A discount or burn-in is bounded by its inner g, which keeps the theorems that need g to
        # be a power.
        is_scaled = type(f) is Discount or (type(f) is BurnIn and f.rounds < int(horizon))
        if is_scaled and evaluate(inner := vars(f)["g"], rounds._ends).min() >= 0:
            return inner
        return Envelope(rounds, 1, is_proved)

    def most_in_all(self, horizon: float, widest: float) -> float:
        return Rounds.of(self._loss, horizon, widest).most_in_all()

    def periods(self, horizon: int, gaps: np.ndarray, widest: float) -> Periods:
        return averaged(
            self.table, horizon, gaps, Rounds.of(self._loss, horizon, widest).sampled_rounds
        )

    def identity(self) -> str:
        with jax.enable_x64(True), usual_settings():
            traced = program_of(self._loss, 0.0, 1.0)
        return traced.digest + "".join(f" {id(x)}" for x in traced.tracers)

    def spelt(self, describe: Callable[[Any], str]) -> str:
        if type(self) is not Timed:
            return f"{lookup.name_of(type(self), {})}:f={describe(self.f)}"
        if (kind := type(self.f)) not in SCHEDULES.values():
            return f"timed:{describe(self.f)}"
        *numbers, g = (getattr(self.f, x.name) for x in lookup.parameters_of(kind))
        items = [lookup.as_text(number) for number in numbers]
        if type(g) is not Identity:
            items.append(f"g={describe(g)}")
        return f"{lookup.name_of(kind, SCHEDULES)}:{','.join(items)}"


class Schedule(eqx.Module):
    """A built-in `f` for `Timed`, which makes an ordinary g depend on the round."""

    g: G = eqx.field(default=Identity(), kw_only=True)

    def __check_init__(self) -> None:
        batch_shape(self.g)


def _field(check: Callable, name: str, **keywords: Any) -> Any:
    return eqx.field(converter=lambda value: check(name, value), **keywords)


class Discount(Schedule):
    gamma: Real = _field(checks.positive, "gamma")

    def __check_init__(self) -> None:
        checks.require("gamma", self.gamma, lambda x: x <= 1, "in (0, 1], such as 0.99")

    def __call__(self, gap: jax.Array, t: jax.Array) -> jax.Array:
        # In float32, gamma itself would lose most digits of 1 - gamma.
        return jnp.exp((t - 1) * namespace(self.gamma).log(self.gamma)) * self.g(gap)


class BurnIn(Schedule):
    rounds: Real = _field(checks.non_negative, "rounds")

    def __call__(self, gap: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.where(t > self.rounds, self.g(gap), 0.0)


class Tolerance(Schedule):
    epsilon: Real = _field(checks.non_negative, "epsilon")
    decay: Real = _field(checks.non_negative, "decay", default=0.5)

    def __call__(self, gap: jax.Array, t: jax.Array) -> jax.Array:
        excess = gap - self.epsilon * t**-self.decay
        return self.g(jnp.where(excess > 0, excess, 0.0))


SCHEDULES: dict[str, type[Schedule]] = {
    "discount": Discount,
    "burn-in": BurnIn,
    "tolerance": Tolerance,
}
