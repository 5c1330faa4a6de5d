"""A policy's trainable numbers and weights, as one vector that starts at 0."""

import dataclasses

import jax
import numpy as np

from gregret_jax._support.errors import BadValue
from gregret_jax.policies import Policy
from gregret_jax.policies.fields import Leaf, leaves_of, modules_of
from gregret_jax.tuning.ranges import Range, range_of, usual_ends

# An optimizer's step of 1 moves a parameter by this multiple of its range, and a weight by 1.
_SHARE_A_UNIT = 1.8
_HALVINGS = 16


class Coordinates:
    """Maps a vector to a policy. The zero vector gives the policy that training starts from."""

    def __init__(self, policy: Policy, rounds_per_arm: float) -> None:
        fields = {field.name: field for field in dataclasses.fields(policy)}
        # A parameter whose value is None starts in the middle of its range.
        unset = {
            name: range_of(field, *ends).at(np.array([0.5])).item()
            for name, field in fields.items()
            if getattr(policy, name) is None and (ends := usual_ends(field, None, rounds_per_arm))
        }
        self._start = dataclasses.replace(policy, **unset) if unset else policy
        self._leaves = list(leaves_of(self._start))
        self._ranges = {
            x.name: _range(fields.get(x.name), float(x.value), rounds_per_arm)
            for x in self._leaves
            if x.role == "number" and x.name.rpartition(".")[2] != "sigma"
        }
        self._sizes = [np.size(x.value) if self._varies(x) else 0 for x in self._leaves]
        self.size = sum(self._sizes)
        if not self.size:
            raise BadValue(
                f"{type(policy).__name__} has no number or weight to train; try gr.FlexibleUCB()"
            )

    def _varies(self, leaf: Leaf) -> bool:
        if leaf.role == "weight":
            return jax.numpy.issubdtype(leaf.value.dtype, jax.numpy.floating)
        return leaf.role == "number" and leaf.name in self._ranges

    def policy(self, point: np.ndarray) -> Policy:
        """Return the valid policy for this point."""
        return self._unchecked(self.allowed(point))

    def allowed(self, point: np.ndarray) -> np.ndarray:
        """Return the point, moved towards the start until the policy's own checks pass."""
        point = self._clipped(point)
        if self._is_valid(point):
            return point
        # Accept the step one field at a time, so that a field at its limit does not block the
        # others.
        kept = np.zeros_like(point)
        for places in np.split(np.arange(self.size), np.cumsum(self._sizes)[:-1]):
            for halvings in range(_HALVINGS):
                tried = kept.copy()
                tried[places] += point[places] / 2**halvings
                if self._is_valid(tried):
                    kept = tried
                    if not halvings:
                        break
        return kept

    def _is_valid(self, point: np.ndarray) -> bool:
        policy = self._unchecked(point)
        try:
            for part in modules_of(policy):
                for kind in type(part).__mro__:
                    vars(kind).get("__check_init__", lambda _: None)(part)
        except (ValueError, AssertionError):
            return False
        return True

    def _unchecked(self, point: np.ndarray) -> Policy:
        values = []
        for leaf, part in zip(
            self._leaves, np.split(point, np.cumsum(self._sizes)[:-1]), strict=True
        ):
            if not part.size:
                values.append(leaf.value)
            elif leaf.role == "weight":
                start = np.asarray(leaf.value)
                values.append((start + part.reshape(start.shape)).astype(start.dtype))
            else:
                span = self._ranges[leaf.name]
                value = span.at(span.share_of(float(leaf.value)) + _SHARE_A_UNIT * part).item()
                values.append(
                    type(leaf.value)(value) if span.whole and np.isscalar(leaf.value) else value
                )
        return jax.tree.unflatten(jax.tree.structure(self._start), values)

    def _clipped(self, point: np.ndarray) -> np.ndarray:
        """Return the point clipped to the parameters' ranges, outside which no slope leads back."""
        point = point.astype(float)
        for leaf, end in zip(self._leaves, np.cumsum(self._sizes), strict=True):
            if leaf.role == "number" and leaf.name in self._ranges:
                ends = np.array([0, 1]) - self._ranges[leaf.name].share_of(float(leaf.value))
                point[end - 1] = np.clip(point[end - 1], *ends / _SHARE_A_UNIT)
        return point


def _range(field: dataclasses.Field | None, value: float, rounds_per_arm: float) -> Range:
    """Return a parameter's usual range, widened to hold its present value."""
    reach = max(-value, 1)
    low, high = usual_ends(field, value, rounds_per_arm) or (value - reach, value + reach)
    return range_of(field, min(low, value), max(high, value))
