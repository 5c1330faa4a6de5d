"""Text that differs between any two policies, g or families that could give different results.

The library's own are known by their names, which no release of it or of JAX changes. A user's are
known by their traced programs and their numbers, and not by their names.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from gregret_jax import naming
from gregret_jax._support.bytecode import bytecode_digest
from gregret_jax._support.declarations import is_library_code
from gregret_jax._support.display import describe_repeats
from gregret_jax._support.tracing import digest_of, fingerprint
from gregret_jax.engines.identity import family_fingerprint, policy_fingerprint
from gregret_jax.estimation.runs import Runs
from gregret_jax.objectives.base import Loss, Objective
from gregret_jax.policies import BonusPolicy, Policy
from gregret_jax.policies.base import is_library_policy
from gregret_jax.policies.fields import leaves_of
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.priors import NamedLaw


def policy_identity(policy: Policy, arms: int, family: Family, horizon: int) -> str:
    if is_library_policy(policy) and not family.has_users_assumptions:
        # Include the weights themselves, since the policy's description has only a short digest of
        # them.
        arrays = [leaf.value for leaf in leaves_of(policy) if leaf.role == "weight"]
        return naming.describe(policy, defaults=False) + (digest_of(arrays) if arrays else "")
    digests = []
    # The leap engine plays a bonus in float64.
    for x64 in [False, True] if isinstance(policy, BonusPolicy) else [False]:
        try:
            with jax.enable_x64(x64):
                digests.append(policy_fingerprint(policy, arms, family, horizon).digest)
        except Exception:
            # Ignore the error here. These cells fail with it when they run, and the other cells go
            # on.
            digests.append(naming.describe(policy))
    numbers = [np.asarray(leaf.value) for leaf in leaves_of(policy) if leaf.role != "constant"]
    return digest_of([digests, numbers])


def g_identity(g: Loss) -> str:
    if isinstance(g, Objective):
        if g.is_built_in:
            return naming.describe(g)
        return g.identity() if is_library_code(type(g)) else _own_objective_identity(g)
    if is_library_code(type(g)):
        return naming.describe(g, defaults=False)
    with jax.enable_x64(True):
        return fingerprint(g, 0.0).digest


def _own_objective_identity(objective: Objective) -> str:
    """A digest of a user's objective, whose NumPy code cannot be traced.

    Beside the bytecode it holds the terms of some made-up runs, which show a change in a file too.
    """
    random = np.random.default_rng(0)
    pulls = random.multinomial(1000, random.dirichlet(np.ones(3), 256))
    sums = random.random(pulls.shape) * pulls
    runs = Runs(pulls, sums, np.array([0, 0.1, 0.5]), horizon=1000, engine="scan", _residuals=sums)
    terms = None
    # A `Timed` cannot score such runs. Any other fault shows when real ones are scored.
    with contextlib.suppress(Exception):
        terms = np.float32(objective.checked_terms(objective.outcomes(runs)))
    fields = {name: x for name, x in vars(objective).items() if name != "g"}
    return digest_of([objective.identity(), bytecode_digest([type(objective), fields]), terms])


def prior_identity(prior: Callable) -> str:
    if isinstance(prior, NamedLaw):
        return str(prior)
    with jax.enable_x64(False):
        return fingerprint(prior, jax.random.key(0, impl="threefry2x32")).digest


def family_identity(family: Family) -> str:
    """What the family's name and parameters leave open."""
    with jax.enable_x64(False):
        return family_fingerprint(family.template()).digest


def full_name(thing: Any) -> str:
    """Of a policy or a g. One whose fields cannot be spelt out is named by its class."""
    try:
        return naming.label(thing)
    except (TypeError, ValueError):
        return f"{type(thing).__module__}.{type(thing).__qualname__}"


def label_of(thing: Any) -> str:
    return full_name(thing).replace("__main__.", "")


def instance_label(bandit: Any) -> str:
    """A bandit's means, or a prior's name."""
    if isinstance(bandit, Bandit):
        return f"({describe_repeats(bandit.means, 4)})"
    # Add a digest, since all lambdas have the same name.
    return f"prior {getattr(bandit, '__name__', '').strip('<>')} {prior_identity(bandit)[:4]}"


def range_labels(values: Mapping[str, Any]) -> dict[str, str]:
    """Of a search's ranges, other than the usual one."""
    ranges = {x: tuple(values.get(x, (0, 1))) for x in ("gap_range", "mean_range")}
    return {x: f"[{', '.join(map(naming.as_text, y))}]" for x, y in ranges.items() if y != (0, 1)}
