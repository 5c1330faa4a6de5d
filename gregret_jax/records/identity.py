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
    """Return text that differs between any two policies that could play differently."""
    if is_library_policy(policy) and not family.has_users_assumptions:
        # Include the weights themselves, since the policy's description has only a short digest of
        # them.
        arrays = [leaf.value for leaf in leaves_of(policy) if leaf.role == "weight"]
        return naming.describe(policy, defaults=False) + (digest_of(arrays) if arrays else "")
    digests = []
    # Trace a `BonusPolicy` in float64 too, since the leap engine plays it so.
    for x64 in [False, True] if isinstance(policy, BonusPolicy) else [False]:
        try:
            with jax.enable_x64(x64):
                digests.append(policy_fingerprint(policy, arms, family, horizon).digest)
        except Exception:
            # A policy that cannot be traced is identified by its name. Its cells report the error
            # when they run, and the other cells go on.
            digests.append(naming.describe(policy))
    numbers = [np.asarray(leaf.value) for leaf in leaves_of(policy) if leaf.role != "constant"]
    return digest_of([digests, numbers])


def g_identity(g: Loss) -> str:
    """Return text that differs between any two g or objectives that could score differently."""
    if isinstance(g, Objective):
        if g.is_built_in:
            return naming.describe(g)
        return g.identity() if is_library_code(type(g)) else _own_objective_identity(g)
    if is_library_code(type(g)):
        return naming.describe(g, defaults=False)
    with jax.enable_x64(True):
        return fingerprint(g, 0.0).digest


def _own_objective_identity(objective: Objective) -> str:
    """Return a digest of a user's objective, whose NumPy code cannot be traced.

    It covers the bytecode, and the scores of some made-up runs, which change if a file that the
    objective reads does.
    """
    random = np.random.default_rng(0)
    pulls = random.multinomial(1000, random.dirichlet(np.ones(3), 256))
    sums = random.random(pulls.shape) * pulls
    runs = Runs(pulls, sums, np.array([0, 0.1, 0.5]), horizon=1000, engine="scan", _residuals=sums)
    terms = None
    # Ignore errors: a `Timed` g cannot score made-up runs, and other faults show on real ones.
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
    """Return a digest of the family's code and data, which its name and parameters omit."""
    with jax.enable_x64(False):
        return family_fingerprint(family.template()).digest


def full_name(thing: Any) -> str:
    """Return the name of a policy or g, or its class's if its fields cannot be written out."""
    try:
        return naming.label(thing)
    except (TypeError, ValueError):
        return f"{type(thing).__module__}.{type(thing).__qualname__}"


def label_of(thing: Any) -> str:
    return full_name(thing).replace("__main__.", "")


def instance_label(bandit: Any) -> str:
    """Return a bandit's means, or a prior's name, as a label."""
    if isinstance(bandit, Bandit):
        return f"({describe_repeats(bandit.means, 4)})"
    # Add a digest, since all lambdas have the same name.
    return f"prior {getattr(bandit, '__name__', '').strip('<>')} {prior_identity(bandit)[:4]}"


def range_labels(values: Mapping[str, Any]) -> dict[str, str]:
    """Return a search's gap and mean ranges as text, leaving out any that is the usual (0, 1)."""
    ranges = {x: tuple(values.get(x, (0, 1))) for x in ("gap_range", "mean_range")}
    return {x: f"[{', '.join(map(naming.as_text, y))}]" for x, y in ranges.items() if y != (0, 1)}
