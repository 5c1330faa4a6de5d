"""A simulation laid out as lanes, one for each pair of a batch entry and a run."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gregret_jax._support.arrays import Array, ArrayLike, elementwise, namespace, over_axis
from gregret_jax.engines.lanewise import lanewise
from gregret_jax.engines.metering import Meter, MeterInputs
from gregret_jax.policies import Policy, Setting
from gregret_jax.policies.base import setting_for
from gregret_jax.policies.fields import leaves_of
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.base import largest_sigma, unchecked, varying_fields


class Lanes(NamedTuple):
    """The numbers that differ by lane. The last axis is the flat batch, or a tile's lanes."""

    hyperparameters: list[Array | None]
    means: Array
    #: The family's parameters that differ by batch entry or by arm.
    fields: dict[str, Array]
    #: The largest of the arms' sigmas.
    sigma: Array
    #: The true means, and then the other means whose likelihood ratios the engine adds up, `[1 +
    #: others, arms, lanes]`.
    alternatives: Array | None = None
    #: The last round in which those likelihood ratios are added up. It is the same in every lane.
    weighed_until: Array | None = None


class Tilt(NamedTuple):
    """The `means` that each run draws from in the rounds (after, until], to sample rare events.

    The lanes are on the last axis. The driver changes the means at a stop, so an engine plays
    such runs as it does any others.
    """

    means: Array
    after: Array
    until: Array

    def means_up_to(self, stop: Array, true_means: Array) -> Array:
        """Return the means in force in the stretch of rounds that ends at `stop`."""
        is_tilted = ((self.after < stop) & (stop <= self.until))[..., None, :]
        return namespace(self, stop, true_means).where(is_tilted, self.means, true_means)


class Formulas(NamedTuple):
    """A family's class and constant fields, without the fields that vary by entry or arm."""

    kind: type[Bandit]
    constants: tuple[tuple[str, Any], ...]
    digest: str

    @classmethod
    def of(cls, bandit: Bandit, digest: str = "") -> Self:
        fields = {field.name for field in dataclasses.fields(bandit)}
        names = fields - {"means", "_gaps", "_sigma", *varying_fields(bandit)}
        return cls(type(bandit), tuple((x, getattr(bandit, x)) for x in sorted(names)), digest)

    @property
    def named(self) -> Family:
        """The family as policies are told of it."""
        return Family(self.kind, self.constants)

    def apply(self, name: str, fields: dict[str, Array], *arguments: Any) -> Any:
        """Apply the family's one-arm method, or read its attribute, over arrays that broadcast."""

        def one_arm(fields: dict[str, Array], *arguments: Any) -> Any:
            member = getattr(unchecked(self.kind, dict(self.constants) | fields), name)
            return member(*arguments) if callable(member) else member

        return elementwise(one_arm, fields, *arguments)


@dataclasses.dataclass(frozen=True)
class Program:
    """Everything but array shapes that compiled code depends on. It is the key to that code."""

    policy_structure: Any
    #: The family of rewards. Its `digest` covers the policy's code too.
    family: Formulas
    #: How many rounds the trajectory holds: the horizon, the size of a meter's ring buffer, or 0.
    recorded_rounds: int = 0
    #: Whether a reward's noise is indexed by its arm and pull number, and not by its round.
    noise_by_arm: bool = False
    #: An entry for each leaf of the policy: its value, or None for a hyperparameter or a weight.
    #: They are not compared, since `family.digest` covers them.
    constants: list[Any] = dataclasses.field(compare=False, kw_only=True)
    is_metered: bool = False
    #: Whether the means are shifted so that the best is 0.
    is_centred: bool = False
    #: The horizon, for a policy that declares `static_horizon`.
    horizon: int | None = None

    @property
    def outline(self) -> Policy:
        """The policy with NaN in place of its numbers, from which to read its declarations."""
        leaves = [math.nan if x is None else x for x in self.constants]
        return self.policy_structure.unflatten(leaves)


class Layout(NamedTuple):
    """A program with its numbers, which applies a policy's one-run formulas to every lane."""

    program: Program
    lanes: Lanes
    weights: list[Array | None]

    def policy(self, hyperparameters: list[Array | None]) -> Any:
        choices = zip(hyperparameters, self.weights, self.program.constants, strict=True)
        leaves = [next(x for x in each if x is not None) for each in choices]
        return self.program.policy_structure.unflatten(leaves)

    def first(self, setting: Setting) -> tuple[Any, Setting]:
        """Return the policy and the setting of the first lane."""
        numbers, setting = jax.tree.map(lambda x: x[..., 0], (self.lanes.hyperparameters, setting))
        return self.policy(numbers), setting

    def each_run(self, formula: Callable, *arguments: Any, axis: int = -1) -> Any:
        """Return `formula(policy, *arguments)` for each lane. Arrays have the lanes on `axis`."""

        def one_run(numbers: list, _: Array, *arguments: Any) -> Any:
            return formula(self.policy(numbers), *arguments)

        numbers = jax.tree.map(lambda x: jnp.moveaxis(x, -1, axis), self.lanes.hyperparameters)
        mapped = lanewise if axis else functools.partial(over_axis, 0)
        return mapped(one_run, numbers, self.lanes.sigma, *arguments)

    def setting(self, horizon: Array) -> Setting:
        sigma, family = self.lanes.sigma, self.program.family.named
        told = self.program.horizon or jnp.full(len(sigma), horizon, float)
        return setting_for(self.program.outline, len(self.lanes.means), told, sigma, family)

    def assumed_setting(self, horizon: Array) -> Setting:
        """Return the setting that a `ScorePolicy` hands to its formulas."""
        return self.each_run(lambda policy, x: policy.init(x).setting, self.setting(horizon))

    def bonuses(self, counts: jax.Array, t: jax.Array, setting: Setting) -> jax.Array:
        """Return a `BonusPolicy`'s bonus for counts `[lanes]` or `[n, lanes]`, and t `[lanes]`."""
        if counts.ndim > 1:
            return jax.vmap(self.bonuses, (0, None, None))(counts, t, setting)
        return self.each_run(lambda policy, *x: jnp.asarray(policy.bonus(*x)), counts, t, setting)


class Numbers(NamedTuple):
    """The arrays of a job."""

    lanes: Lanes
    weights: list[Array | None]
    #: The raw words of each entry's random key, `[words, flat batch]`.
    key_words: Array
    first_run: Array
    horizon: Array
    #: The rounds at which the engine pauses for a reading, and those that a ledger records without
    #: a pause.
    stops: Array
    checkpoints: Array
    meter_inputs: MeterInputs | None = None
    tilt: Tilt | None = None


class Job(NamedTuple):
    """All the runs of one call: `runs` for each entry of the batch, each in its own lane."""

    program: Program
    runs: int
    numbers: Numbers
    meter: Meter | None = None

    @property
    def arms(self) -> int:
        return len(self.numbers.lanes.means)

    @property
    def size(self) -> int:
        return len(self.numbers.lanes.sigma) * self.runs

    def with_program(self, **changes: Any) -> "Job":
        return self._replace(program=dataclasses.replace(self.program, **changes))

    def with_numbers(self, **changes: Any) -> "Job":
        return self._replace(numbers=self.numbers._replace(**changes))

    def stopping_at(self, rounds: np.ndarray) -> "Job":
        """Return the job with these rounds among its stops."""
        stops = self.numbers.stops
        return self.with_numbers(stops=np.union1d(stops, rounds).astype(stops.dtype))

    def entries(self, chosen: Array) -> Array:
        """Return the index in the flat batch of each of these lanes."""
        return namespace(chosen).minimum(chosen, self.size - 1) // self.runs

    def tilt_of(self, chosen: Array) -> Tilt | None:
        chosen = namespace(chosen).minimum(chosen, self.size - 1)
        return jax.tree.map(lambda leaf: leaf[..., chosen], self.numbers.tilt)

    def take(self, chosen: Array) -> tuple[Lanes, tuple]:
        """Return these lanes' numbers, keys and run numbers. Lanes past the end repeat the last."""
        chosen, numbers = namespace(chosen).minimum(chosen, self.size - 1), self.numbers
        lanes, key_words = jax.tree.map(
            lambda leaf: leaf[..., chosen // self.runs], (numbers.lanes, numbers.key_words)
        )
        return lanes, (key_words, numbers.first_run + chosen % self.runs)


def flat_batch(array: ArrayLike, batch: tuple[int, ...], own_axes: int = 0) -> Array:
    """Return an array `[*batch, *own]` as `[*own, flat batch]`."""
    xp = namespace(array)
    whole = xp.asarray(array)
    own = whole.shape[whole.ndim - own_axes :]
    flat = xp.broadcast_to(whole, (*batch, *own)).reshape(math.prod(batch), *own)
    return xp.moveaxis(flat, 0, -1)


def lay_out(
    policy: Policy, bandit: Bandit, means: Array, batch: tuple[int, ...], digest: str
) -> Layout:
    """Separate the code from the numbers, and flatten the batch. `means` replace the bandit's."""
    leaves, fields = list(leaves_of(policy)), varying_fields(bandit)
    program = Program(
        jax.tree.structure(policy),
        Formulas.of(bandit, digest),
        constants=[x.value if x.role == "constant" else None for x in leaves],
    )
    own_axes = {"number": 0, "per arm": 1}
    lanes = Lanes(
        [
            flat_batch(x.value, batch, own_axes[x.role]) if x.role in own_axes else None
            for x in leaves
        ],
        flat_batch(means, batch, 1),
        {name: flat_batch(x, batch, 1) for name, x in fields.items()},
        flat_batch(largest_sigma(bandit), batch),
    )
    return Layout(program, lanes, [x.value if x.role == "weight" else None for x in leaves])
