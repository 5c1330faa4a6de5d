"""A checked spec: the axes of its grid, and the cells that they span."""

import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gregret_jax._support.declarations import is_library_code
from gregret_jax._support.errors import BadValue
from gregret_jax.objectives.base import objective_of
from gregret_jax.options import FINAL_RUNS, SPEC, SearchOptions
from gregret_jax.policies import Policy
from gregret_jax.policies.base import is_library_policy
from gregret_jax.records.identity import (
    family_identity,
    g_identity,
    policy_identity,
    prior_identity,
)
from gregret_jax.rewards import Family

MAX_CELLS = 200_000
#: The most entries in one array of summaries: cells times arms, or times transforms and
#: checkpoints.
MAX_ENTRIES = 50_000_000


class Named(NamedTuple):
    """A policy or a g, with its label."""

    label: str
    value: Any


class Instance(NamedTuple):
    """One instance of a study, or a prior over instances."""

    label: str
    means: np.ndarray
    gaps: np.ndarray
    #: A function from a key to means, if each run draws its own. `means` and `gaps` are then one
    #: draw.
    prior: Callable | None = None
    #: The instance's own sigma, if that follows from its means or was measured from logged rewards.
    sigma: float | None = None
    #: Whether the prior's means are drawn in float64.
    is_wide: bool = False
    arm_names: tuple[str, ...] = ()


class Cell(NamedTuple):
    """One simulation or search. `policy`, `instance` and `g` are positions on their axes."""

    id: str
    seed: int
    policy: int
    arms: int
    sigma: float
    horizon: int
    instance: int = -1
    g: int = -1


def digest(*things: Any) -> str:
    """Return a 128-bit hash, in hex, of these strings, numbers, bytes and tuples of them."""
    return hashlib.sha256(repr(things).encode()).hexdigest()[:32]


def check_grid(**lengths: int) -> None:
    """Raise if a grid with axes of these lengths has too many cells."""
    cells = math.prod(lengths.values())
    if cells > MAX_CELLS:
        sizes = " x ".join(f"{size:,} {name}" for name, size in lengths.items())
        raise BadValue(
            f"the grid has {sizes} = {cells:,} cells, past the limit of {MAX_CELLS:,}; "
            "shorten an axis, or split the spec"
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study:
    """A checked spec: a grid of simulations or of searches, with their settings."""

    kind: str
    #: The spec as it was written.
    spec: str
    title: str = ""
    policies: list[Named]
    transforms: list[Named]
    rewards: Family
    sigmas: list[float]
    horizons: list[int]
    runs: int
    seed: int
    engine: str
    #: These three fields are used only by simulations.
    instances: list[Instance] = dataclasses.field(default_factory=list)
    checkpoints: int = 1
    is_logarithmic: bool = False
    #: These three fields are used only by searches. `ranges` holds the gaps' range and the means'.
    arms: list[int] = dataclasses.field(default_factory=list)
    search: SearchOptions = dataclasses.field(default_factory=SearchOptions)
    ranges: tuple[tuple[float, float], tuple[float, float]] = ((0.0, 1.0), (0.0, 1.0))
    #: Whether every cell uses `seed` itself, as when a single run or search is saved.
    one_seed: bool = False
    #: A summary of each CSV file that was read, to show to the user.
    read: list[str] = dataclasses.field(default_factory=list)

    def search_settings(self, name_of: Callable[[Policy], str]) -> dict[str, Any]:
        """Return the options of its searches as a store records them, with a policy as its name.

        An option at its default is left out, so that a new option changes no cell's id. The
        exceptions are those that the first release always recorded.
        """
        if self.kind != "search":
            return {}
        options, usual = vars(self.search), FINAL_RUNS * self.runs
        settings = {x: options[x] for x in ("steps", "starts")} | {"final_runs": usual}
        for name in SPEC.keys() & options.keys():
            if isinstance(value := options[name], Policy):
                settings[name] = name_of(value)
            elif value != SPEC[name].default:
                settings[name] = value
        settings["gap_range"] = self.ranges[0]
        if self.ranges[1] != (0, 1):
            settings["mean_range"] = self.ranges[1]
        if self.search.final_runs == usual:
            settings["final_runs_given"] = True
        return dict(sorted(settings.items()))

    def scored(self, instance: Instance) -> list[int]:
        """Return the indices of the g whose regrets are stored, as pull counts do not give them."""
        values = enumerate(g.value for g in self.transforms)
        return [i for i, g in values if instance.prior or objective_of(g).additive_g is None]

    @functools.cached_property
    def needs_whole_cells(self) -> bool:
        """Whether all a cell's runs must be played together, as an objective is not a mean."""
        return not all(objective_of(g.value).is_a_mean for g in self.transforms)

    @property
    def has_own_code(self) -> bool:
        """Whether the study uses a user's code, which cell ids identify by tracing it."""
        policies = filter(None, [*(x.value for x in self.policies), self.search.against])
        has_own_g = not all(objective_of(g.value).is_built_in for g in self.transforms)
        is_known = is_library_code(self.rewards.kind) and all(map(is_library_policy, policies))
        return not is_known or (has_own_g and self.kind == "search")

    @property
    def axes(self) -> dict[str, list]:
        """The labels along each axis of the cells, in order."""
        if self.kind == "search":
            middle: dict[str, list] = {"g": [g.label for g in self.transforms], "arms": self.arms}
        else:
            middle = {"instance": [instance.label for instance in self.instances]}
        policies = [policy.label for policy in self.policies]
        return {"policy": policies, **middle, "sigma": self.sigmas, "horizon": self.horizons}

    @functools.cached_property
    def cells(self) -> list[Cell]:
        """The grid's cells, in the axes' order. Ids and seeds depend on content, not position."""
        problems: list[tuple[dict[str, int], Any, Any]]
        names = [g_identity(g.value) for g in self.transforms]

        def recorded(instance: Instance) -> Any:
            scored: list[Any] = [names[i] for i in self.scored(instance)]
            scored += [self.runs] if self.needs_whole_cells else []
            scored += ["log"] if self.is_logarithmic else []
            return (self.checkpoints, *scored) if scored else self.checkpoints

        @functools.cache
        def searched(arms: int) -> tuple:
            longest = max(self.horizons)
            settings = self.search_settings(
                lambda x: policy_identity(x, arms, self.rewards, longest)
            )
            return self.runs, *settings.items()

        if self.kind == "search":
            problems = [
                ({"g": g, "arms": arms}, arms, (name, searched(arms)))
                for (g, name), arms in itertools.product(enumerate(names), self.arms)
            ]
        else:
            problems = [
                ({"instance": i, "arms": len(x.means)}, _fingerprint(x), recorded(x))
                for i, x in enumerate(self.instances)
            ]
        cells, rewards, code = [], str(self.rewards), family_identity(self.rewards)
        for policy, named in enumerate(self.policies):
            name_at = functools.cache(functools.partial(policy_identity, named.value))
            for (place, arms_or_means, settings), sigma, horizon in itertools.product(
                problems, self.sigmas, self.horizons
            ):
                if self.kind == "simulate":
                    sigma = self.instances[place["instance"]].sigma or sigma
                # The seed does not depend on the policy or g, so that they all meet the same noise.
                world = digest(self.seed, rewards, arms_or_means, sigma, horizon)
                seed = self.seed if self.one_seed else int(world[:8], 16)
                traced_at = horizon if named.value.static_horizon else 1
                name = name_at(place["arms"], self.rewards, traced_at) + code
                identity = digest(self.kind, world, seed, name, self.engine, settings)
                cells.append(Cell(identity, seed, policy, sigma=sigma, horizon=horizon, **place))
        return cells

    @functools.cached_property
    def id(self) -> str:
        transforms = [(g.label, g_identity(g.value)) for g in self.transforms]
        cells = [cell.id for cell in self.cells]
        return digest(self.spec, self.title, self.runs, self.axes, transforms, cells)[:12]

    def rounds(self, horizon: int) -> list[int]:
        """Return the rounds at which pull counts are recorded. The last is the horizon."""
        if self.is_logarithmic:
            spaced = np.geomspace(1, horizon, self.checkpoints).round()
            # Keep the checkpoints distinct, since the first few could round to the same round.
            distinct = np.maximum(spaced, np.arange(1, self.checkpoints + 1)).clip(max=horizon)
            return [*map(int, distinct[:-1]), horizon]
        return [-(-horizon * (i + 1) // self.checkpoints) for i in range(self.checkpoints)]


def _fingerprint(instance: Instance) -> str:
    """Return text that identifies an instance by its numbers, or a prior by its code."""
    if instance.prior:
        return prior_identity(instance.prior) + (" in float64" if instance.is_wide else "")
    # Adding 0 turns -0 into 0.
    numbers = (np.concatenate([instance.means, instance.gaps]) + 0.0).astype("<f8")
    return hashlib.sha256(numbers.tobytes()).hexdigest()
