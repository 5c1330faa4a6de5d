"""Policies as pure step functions, and their command-line names."""

from gregret_jax.policies.adversarial import Exp3, TsallisINF
from gregret_jax.policies.base import Policy, Setting
from gregret_jax.policies.fields import weights
from gregret_jax.policies.fixed_budget import SequentialHalving, SuccessiveRejects
from gregret_jax.policies.flexible import FlexibleUCB
from gregret_jax.policies.ftl import FollowTheLeader
from gregret_jax.policies.kl import IMED, KLUCB, BayesUCB, BayesUCBFromPrior, KLUCBPlusPlus
from gregret_jax.policies.late import Batched, Delayed
from gregret_jax.policies.moss import MOSS, MOSSAnytime
from gregret_jax.policies.scores import BonusPolicy, EpochPolicy, IndexPolicy, ScorePolicy
from gregret_jax.policies.simple import (
    EpsilonGreedy,
    ExploreThenCommit,
    Greedy,
    Softmax,
    SuccessiveElimination,
    Uniform,
)
from gregret_jax.policies.solved import ChanceTable, ThresholdTable
from gregret_jax.policies.statistics import ArmNoise, ArmStatistics
from gregret_jax.policies.thompson import EpsilonTS, Thompson
from gregret_jax.policies.top_two import TopTwoThompson
from gregret_jax.policies.ucb1 import UCB1
from gregret_jax.policies.ucb2 import UCB2, SinglePullUCB2
from gregret_jax.policies.ucb_variants import OCUCB, UCBV, AdaUCB, AsymptoticUCB, UCB1Tuned

POLICIES: dict[str, type[Policy]] = {
    "ucb1": UCB1,
    "moss": MOSS,
    "moss-anytime": MOSSAnytime,
    "single-pull-ucb2": SinglePullUCB2,
    "ucb2": UCB2,
    "ftl": FollowTheLeader,
    "asymptotic-ucb": AsymptoticUCB,
    "ada-ucb": AdaUCB,
    "ocucb": OCUCB,
    "ucb-v": UCBV,
    "kl-ucb": KLUCB,
    "kl-ucb++": KLUCBPlusPlus,
    "imed": IMED,
    "bayes-ucb": BayesUCB,
    "bayes-ucb-from-prior": BayesUCBFromPrior,
    "thompson": Thompson,
    "epsilon-ts": EpsilonTS,
    "explore-then-commit": ExploreThenCommit,
    "epsilon-greedy": EpsilonGreedy,
    "greedy": Greedy,
    "successive-elimination": SuccessiveElimination,
    "uniform": Uniform,
    "exp3": Exp3,
    "tsallis-inf": TsallisINF,
    "softmax": Softmax,
    "ucb1-tuned": UCB1Tuned,
    "successive-rejects": SuccessiveRejects,
    "sequential-halving": SequentialHalving,
    "top-two-thompson": TopTwoThompson,
}
WRAPPERS: dict[str, type[Policy]] = {"batched": Batched, "delayed": Delayed}
#: Every built-in policy by the name that its saved file holds, including those whose weights come
#: from `train` or `minimax`.
KINDS = {
    **POLICIES,
    **WRAPPERS,
    "flexible-ucb": FlexibleUCB,
    "threshold-table": ThresholdTable,
    "chance-table": ChanceTable,
}
