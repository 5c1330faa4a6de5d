"""A bounded cache of compiled code. JAX's own keeps every shape that a function has met."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gregret_jax._support.arrays import working_float
from gregret_jax._support.background import compiling_once
from gregret_jax._support.memo import Memo

_cache: Memo[Callable] = Memo(128)


def compiled(function: Callable, constants: tuple, shaped: Any, **options: Any) -> Callable:
    """Return `function` jitted and cached, with `constants` bound as its first arguments.

    Constants are compared by equality. `shaped` holds arrays whose shapes determine those of the
    other arguments.
    """
    bound = functools.partial(function, *constants)
    if jax.config.values["jax_disable_jit"]:
        # With jit disabled nothing is compiled, so there is nothing to cache.
        return bound
    leaves, structure = jax.tree.flatten(shaped)
    shapes = tuple((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)
    key: Any = function, constants, structure, shapes, working_float()
    return _cache.get(key, lambda: compiling_once(jax.jit(bound, **options)))
