"""`minimax`: lower and upper bounds on the least worst case that any policy can have."""

import dataclasses
from typing import Any

import jax

from gregret_jax._support.display import with_error
from gregret_jax._support.errors import BadValue
from gregret_jax._support.markup import Shown
from gregret_jax._support.settings import long_call
from gregret_jax.bounds.certified.certificate import Prior, surveyed
from gregret_jax.bounds.certified.hypotheses import reward_law
from gregret_jax.bounds.record import shown
from gregret_jax.estimation.effort import Effort, Progress
from gregret_jax.objectives.survey import Survey
from gregret_jax.objectives.transforms import G, batch_shape
from gregret_jax.optimal import bernoulli, gaussian
from gregret_jax.optimal.game import solve
from gregret_jax.options import FINAL_RUNS, TRAIN, takes
from gregret_jax.policies import FlexibleUCB, Policy
from gregret_jax.records.tabular import Tabular
from gregret_jax.search.driver import Search
from gregret_jax.search.result import WorstCase
from gregret_jax.tuning.training import search_and_training, trained

_ANY_BEST_MEAN = (
    "On Gaussian arms the best mean is free: this is the value for any best mean, and "
    "the prior gives the gaps only. A policy that knows that the means lie in [0, 1] can do "
    "better, by half or more if sigma is small; certified_lower is a bound on that."
)
# A note is added if the lower and upper values differ by more than this share.
_MET = 0.01


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Minimax(Tabular):
    """The minimax g-regret lies between `lower` and `upper`.

    Attributes:
        solved: true if both sides were computed by backward induction, with no simulation. If
            false, `lower` is proved and `upper` is found: it is `worst.regret`, with its error.
        lower: at most the Bayes risk of `prior`, or a theorem's bound. None if the family has
            neither. On two solved Gaussian arms the best mean is free: `lower` is then the Bayes
            risk of `prior`'s gaps at a height that the policy does not know.
        upper: the worst case of `policy`.
        policy: an ordinary policy, for `simulate`, `worst_case` and `save_policy`.
        worst: what a new search finds against it.
        prior: the least favourable one found, with `weights` and `means`. None beside a theorem.
            On two solved Gaussian arms only its gaps count. Its means are centred on 1/2 to be
            shown, and a policy that knew those could lose less than `lower`.
        notes: a sentence on anything that needs attention.
    """

    solved: bool
    lower: float | None
    upper: float
    policy: Policy
    worst: WorstCase
    prior: Prior | None
    notes: tuple[str, ...]

    def _records(self) -> list[dict[str, Any]]:
        sides = {"lower": float("nan") if self.lower is None else self.lower, "upper": self.upper}
        return [self.worst._records()[0] | sides | {"solved": self.solved}]

    def _rows(self) -> list[tuple[str, str, str]]:
        found = with_error(self.worst.regret, self.worst.stderr)
        lower = "none" if self.lower is None else shown(self.lower)
        if self.solved:
            is_free = self.worst.bandit.normal_rewards
            prior = "gaps, at a best mean that is free" if is_free else "prior"
            return [
                ("from above", shown(self.upper), "computed: the solved policy's largest regret"),
                ("from below", lower, f"computed: the Bayes risk of the least favourable {prior}"),
                ("simulated", found, "found: a new search against the solved policy"),
            ]
        proof = self.worst.lower_certificate
        source = f"{proof.status}: {proof.method}" if proof else "none applies to this problem"
        above = "from above", found, "found: a new search against a trained policy"
        return [above, ("from below", lower, source)]

    __repr__ = Shown._text

    def _table(self) -> tuple:
        return (
            ["", f"minimax g-regret over {self.worst._class}", "source"],
            self._rows(),
            self.notes,
        )


@long_call("solving")
@takes(TRAIN)
def minimax(g: G, *, key: jax.Array, progress: Progress | None = None, **options: Any) -> Minimax:
    """Return the least worst-case g-regret of any policy, and a policy that comes close to it.

    With the usual `mean_range`, two Gaussian arms are solved up to 500 rounds, for any best mean,
    and two Bernoulli arms up to 100. Otherwise the lower side is `certified_lower`, and the upper
    is a `FlexibleUCB` from `train`.

    Args:
        progress: called now and then with the fraction done.
        options: those of `train`.
    """
    batch_shape(g)
    search, training = search_and_training(FlexibleUCB(), g, options)
    problem = search.problem
    sampled = surveyed(g, problem, key, 0.999)
    if (sampled.values < 0).any():
        raise BadValue(f"minimax needs g >= 0, got {sampled.values.min():g}; clip g at 0")
    limit = 0
    if problem.arms == 2 and problem.mean_range == (0, 1):
        limit = bernoulli.MAX_HORIZON if problem.family.is_bernoulli else 0
        limit = gaussian.MAX_HORIZON if problem.family.kind.normal_rewards else limit
    if problem.horizon <= limit:
        return _solved(search, sampled, key, Effort(progress, 1))
    found = trained(search, training, key, progress)
    proof, notes = found.worst.lower_certificate, found.notes
    if limit:
        notes = (
            f"Two such arms are solved up to {limit} rounds, so this policy was trained.",
            *notes,
        )
    return Minimax(
        solved=False,
        lower=found.worst.certified_lower,
        upper=found.worst.regret,
        policy=found.policy,
        worst=found.worst,
        prior=proof.prior if proof else None,
        notes=notes,
    )


def _solved(search: Search, sampled: Survey, key: jax.Array, effort: Effort) -> Minimax:
    """Return both sides by backward induction, with a search against the solved policy."""
    problem, is_gaussian = search.problem, search.problem.family.kind.normal_rewards
    # Evaluating these raises unless g is bounded and the rewards have the law that the solver
    # assumes.
    _, conditions = sampled.upper_bounds, reward_law(problem)
    game = (gaussian.GaussianGame if is_gaussian else bernoulli.BernoulliGame)(sampled, problem)
    lower, upper, prior, policy = solve(game, effort.spend(0.7))
    # A minimax policy's regret is noisy and nearly flat in the gap, so use more runs where they are
    # cheap.
    check = search.of(policy, runs=search.options.runs * (4 if is_gaussian else 1), certify=False)
    worst = dataclasses.replace(check, accuracy=FINAL_RUNS).run(key, effort.spend(0.3))
    effort.finish()
    notes = {
        _ANY_BEST_MEAN: is_gaussian,
        "The lower and upper values are over 1% apart; both still hold.": (
            upper - lower > _MET * upper
        ),
        **{f"Both sides hold if {condition}.": True for condition in conditions},
    }
    return Minimax(
        solved=True,
        lower=lower,
        upper=upper,
        policy=policy,
        worst=worst,
        prior=prior,
        notes=tuple(note for note, applies in notes.items() if applies),
    )
