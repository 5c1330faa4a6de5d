"""Which formula computes a problem."""

from gregret_jax._support.errors import NotApplicable
from gregret_jax.exact.base import Formula, Noise
from gregret_jax.exact.bonus import BonusFormula
from gregret_jax.policies import Policy
from gregret_jax.rewards import Bandit, Family
from gregret_jax.rewards.laws import law_fault

#: The first that applies is used.
FORMULAS: list[type[Formula]] = [BonusFormula]


def require_declared_law(bandit: Bandit) -> None:
    """Raise `NotApplicable` if a user's family fails the test of the law that it declares."""
    has_known_law = bandit.normal_rewards or bandit.family_name == "bernoulli"
    if has_known_law and (fault := law_fault(bandit)):
        raise NotApplicable(fault)


def formula_for(policy: Policy, family: Family, arms: int, horizon: int, noise: Noise) -> Formula:
    """Return the first formula that applies, or raise `NotApplicable` with every one's reason."""
    reasons = []
    for kind in FORMULAS:
        try:
            return kind(policy, family, arms, horizon, noise)
        except NotApplicable as reason:
            reasons.append(str(reason))
    raise NotApplicable("; and as for the next formula, ".join(reasons))
