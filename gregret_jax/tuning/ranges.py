"""The hyperparameters that `tune` varies, as points of a unit cube."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from gregret_jax._support import checks, lookup
from gregret_jax._support.arrays import as_real
from gregret_jax._support.errors import BadValue
from gregret_jax.policies import Policy
from gregret_jax.policies.fields import is_hyperparameter

_MOST_PARAMETERS = 4
# A parameter without a usual range is tried this many times above and below its value.
_SPREAD = 8


class Range(NamedTuple):
    """The range of one parameter, on a logarithmic scale if its lower end is positive."""

    low: float
    high: float
    whole: bool

    def at(self, share: np.ndarray) -> np.ndarray:
        """Return the rounded values that lie these shares of the way through the range."""
        low, high, whole = self
        values = low * (high / low) ** share if low > 0 else low + (high - low) * share
        return np.clip(
            np.round(values) if whole else [float(f"{x:.4g}") for x in values], low, high
        )

    def share_of(self, value: float) -> float:
        low, high, _ = self
        return math.log(value / low, high / low) if low > 0 else (value - low) / (high - low)


def usual_ends(
    field: dataclasses.Field | None, value: Any, rounds_per_arm: float
) -> tuple[float, float] | None:
    """Return the range that the field declares, or else one around a positive value, or None."""
    if field and "tune" in field.metadata:
        low, high = field.metadata["tune"]
        return low, high or max(rounds_per_arm, 2)
    return (value / _SPREAD, value * _SPREAD) if is_hyperparameter(value) and value > 0 else None


def range_of(field: dataclasses.Field | None, low: float, high: float) -> Range:
    if field and (field.metadata.get("whole") or field.type in (int, "int")):
        return Range(math.ceil(low), max(math.ceil(low), math.floor(high)), True)
    return Range(low, high, False)


def tuned_part(policy: Policy) -> Policy:
    """Return the policy, or the one that it wraps if it has no hyperparameter of its own."""
    inner: Any = getattr(policy, "policy", None)
    static = {x.name for x in dataclasses.fields(policy) if x.metadata.get("static")}
    own = (value for name, value in vars(policy).items() if name not in {*static, "sigma"})
    is_bare = isinstance(inner, Policy) and not any(map(is_hyperparameter, own))
    return tuned_part(inner) if is_bare else policy


class Box:
    """Maps points of the unit cube to settings of a policy's hyperparameters."""

    def __init__(self, policy: Policy, parameters: Any, rounds_per_arm: float) -> None:
        self._whole, self._policy = policy, (policy := tuned_part(policy))
        fields = {
            field.name: field
            for field in lookup.parameters_of(type(policy))
            if not (field.metadata.get("static") or field.metadata.get("weights"))
        }
        if parameters is None:
            parameters = [
                name
                for name, field in fields.items()
                if name != "sigma"
                and ("tune" in field.metadata or is_hyperparameter(getattr(policy, name)))
            ]
        parameters = [parameters] if isinstance(parameters, str) else parameters
        given = parameters if isinstance(parameters, Mapping) else dict.fromkeys(parameters)
        if not 1 <= len(given) <= _MOST_PARAMETERS:
            raise BadValue(
                f"tune varies 1 to {_MOST_PARAMETERS} parameters, got {len(given)} for "
                f"{type(policy).__name__}; name them, with ranges (it has: {', '.join(fields)})"
            )
        self.ranges: dict[str, Range] = {}
        for name, ends in given.items():
            name = checks.one_of(f"{type(policy).__name__} parameter", name, fields)
            self.ranges[name] = self._range(fields[name], ends, rounds_per_arm)
        for corner in (0.0, 1.0):
            self.policy(self.values(np.full((1, len(given)), corner))[0])

    def _range(self, field: dataclasses.Field, ends: Any, rounds_per_arm: float) -> Range:
        name, value = field.name, getattr(self._policy, field.name)
        if ends is None and (ends := usual_ends(field, value, rounds_per_arm)) is None:
            raise BadValue(f"{name} has no usual range; give one, such as {name}=0.1:8")
        ends = as_real(f"the range of {name}", ends)
        if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
            raise BadValue(f"the range of {name} must be (low, high), got {ends.tolist()}")
        return range_of(field, *ends.tolist())

    def spread(self, centre: np.ndarray, radius: float) -> np.ndarray:
        """Return `centre` and then points within `radius` of it, `[points, parameters]`."""
        size = len(self.ranges)
        if size == 1:
            offsets = np.linspace(-1, 1, 17 if radius >= 0.5 else 9)[:, None]
        else:
            # Import this late, since it would add half a second to every start.
            from scipy.stats import qmc

            offsets = 2 * qmc.Halton(size, scramble=False).random(12 * size + 1)[1:] - 1
        points = np.clip(np.vstack([centre, centre + radius * offsets]), 0, 1)
        return points[np.sort(np.unique(self.values(points), axis=0, return_index=True)[1])]

    def values(self, points: np.ndarray) -> np.ndarray:
        return np.transpose(
            [each.at(x) for each, x in zip(self.ranges.values(), points.T, strict=True)]
        )

    def setting(self, values: Iterable[float]) -> dict[str, float]:
        pairs = zip(self.ranges.items(), values, strict=True)
        return {name: int(x) if each.whole else float(x) for (name, each), x in pairs}

    def policy(self, values: Iterable[float]) -> Policy:
        return self._wrapped(dataclasses.replace(self._policy, **self.setting(values)))

    def _wrapped(self, tuned: Policy) -> Policy:
        return jax.tree.map(
            lambda part: tuned if part is self._policy else part,
            self._whole,
            is_leaf=lambda part: part is self._policy,
        )

    def batch(self, values: np.ndarray) -> Policy:
        """Return the policies with these settings, as one batch of shape `[settings, 1]`."""
        columns = [
            x[:, None].astype(int if each.whole else float)
            for each, x in zip(self.ranges.values(), values.T, strict=True)
        ]
        first = tuned_part(self.policy(values[0]))
        return self._wrapped(
            eqx.tree_at(lambda p: [getattr(p, x) for x in self.ranges], first, columns)
        )
