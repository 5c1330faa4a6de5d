# The public names. `lazy_loader` reads these imports when the package is imported.

from . import bounds
from . import plots as plots
from ._support.arrays import per_arm
from ._support.disk_cache import use_disk_cache
from ._support.markup import TeX
from .bounds.certified.certificate import Certificate
from .bounds.certified.lower import certified_lower
from .bounds.certified.upper import certified_upper
from .estimation.bayes import bayes_regret
from .estimation.diagnosis import check_policy
from .estimation.estimate import Estimate
from .estimation.gradient import expected_regret
from .estimation.runs import Runs
from .estimation.simulation import simulate
from .exact.regret import exact_pulls, exact_regret
from .objectives.base import Objective
from .objectives.risk import CVaR, Tail
from .objectives.simple import SimpleRegret
from .objectives.timed import Timed
from .objectives.transforms import (
    Hinge,
    Identity,
    Mistakes,
    PiecewiseLinear,
    Power,
    Step,
)
from .optimal.minimax import Minimax, minimax
from .policies import (
    IMED,
    KLUCB,
    MOSS,
    OCUCB,
    UCB1,
    UCB2,
    UCBV,
    AdaUCB,
    ArmNoise,
    ArmStatistics,
    AsymptoticUCB,
    Batched,
    BayesUCB,
    BayesUCBFromPrior,
    BonusPolicy,
    Delayed,
    EpochPolicy,
    EpsilonGreedy,
    EpsilonTS,
    Exp3,
    ExploreThenCommit,
    FlexibleUCB,
    FollowTheLeader,
    Greedy,
    IndexPolicy,
    KLUCBPlusPlus,
    MOSSAnytime,
    Policy,
    ScorePolicy,
    SequentialHalving,
    Setting,
    SinglePullUCB2,
    Softmax,
    SuccessiveElimination,
    SuccessiveRejects,
    Thompson,
    TopTwoThompson,
    TsallisINF,
    UCB1Tuned,
    Uniform,
    weights,
)
from .policies.files import load_policy, save_policy
from .present.paper import PaperTable, table
from .reading.table import read_table
from .rewards import Empirical, RewardFamily, instances
from .rewards.families.bernoulli import Bernoulli
from .rewards.families.beta import Beta
from .rewards.families.bounded import Bounded
from .rewards.families.exponential import Exponential
from .rewards.families.gaussian import Gaussian
from .rewards.families.poisson import Poisson
from .rewards.families.subgaussian import Subgaussian
from .search.driver import worst_case
from .search.result import WorstCase
from .sweeps import SweepSummary, load, sweep
from .tuning.comparison import Ranking, Standing, compare
from .tuning.measurement import Measurement, measure
from .tuning.training import Training, train
from .tuning.tuner import Tuning, tune

__version__: str

__all__ = [
    "IMED",
    "KLUCB",
    "MOSS",
    "OCUCB",
    "UCB1",
    "UCB2",
    "UCBV",
    "AdaUCB",
    "ArmNoise",
    "ArmStatistics",
    "AsymptoticUCB",
    "Batched",
    "BayesUCB",
    "BayesUCBFromPrior",
    "Bernoulli",
    "Beta",
    "BonusPolicy",
    "Bounded",
    "CVaR",
    "Certificate",
    "Delayed",
    "Empirical",
    "EpochPolicy",
    "EpsilonGreedy",
    "EpsilonTS",
    "Estimate",
    "Exp3",
    "ExploreThenCommit",
    "Exponential",
    "FlexibleUCB",
    "FollowTheLeader",
    "Gaussian",
    "Greedy",
    "Hinge",
    "Identity",
    "IndexPolicy",
    "KLUCBPlusPlus",
    "MOSSAnytime",
    "Measurement",
    "Minimax",
    "Mistakes",
    "Objective",
    "PaperTable",
    "PiecewiseLinear",
    "Poisson",
    "Policy",
    "Power",
    "Ranking",
    "RewardFamily",
    "Runs",
    "ScorePolicy",
    "SequentialHalving",
    "Setting",
    "SimpleRegret",
    "SinglePullUCB2",
    "Softmax",
    "Standing",
    "Step",
    "Subgaussian",
    "SuccessiveElimination",
    "SuccessiveRejects",
    "SweepSummary",
    "Tail",
    "TeX",
    "Thompson",
    "Timed",
    "TopTwoThompson",
    "Training",
    "TsallisINF",
    "Tuning",
    "UCB1Tuned",
    "Uniform",
    "WorstCase",
    "bayes_regret",
    "bounds",
    "certified_lower",
    "certified_upper",
    "check_policy",
    "compare",
    "exact_pulls",
    "exact_regret",
    "expected_regret",
    "instances",
    "load",
    "load_policy",
    "measure",
    "minimax",
    "per_arm",
    "read_table",
    "save_policy",
    "simulate",
    "sweep",
    "table",
    "train",
    "tune",
    "use_disk_cache",
    "weights",
    "worst_case",
]
