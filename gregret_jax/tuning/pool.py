"""A pool of hard instances, on which settings are ranked with as few runs as tell them apart."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gregret_jax._support import checks
from gregret_jax.estimation.effort import Effort
from gregret_jax.estimation.paired import Paired
from gregret_jax.estimation.race import Placings, Rules, race
from gregret_jax.evaluator import Costs
from gregret_jax.exact.base import RTOL
from gregret_jax.exact.evaluator import ROUGH
from gregret_jax.objectives.base import objective_of
from gregret_jax.options import USUAL_RTOL, SearchOptions
from gregret_jax.policies import Policy
from gregret_jax.policies.fields import entry_of
from gregret_jax.rewards import Bandit
from gregret_jax.search.driver import Search, sampling_engine
from gregret_jax.search.finding import Finding
from gregret_jax.search.result import WorstCase

# Numbers of runs, in multiples of `runs`: for a race's first heat, and the most for a check of the
# pool.
_FIRST_HEAT, _CHECK_RUNS = 4, 64
#: A tuned policy's regret is as accurate as this many times `runs` plain runs, if they are cheap.
REPORTED_RUNS = 512
# After the first stage, settings are scored on only this many of the costliest instances.
_HARDEST = 4
_POOL_GAPS, _ROUGH_STEPS = 7, 12
# At the `rtol` `_FINE`, a setting is dropped if it cannot beat the leader by the share `_WORTH`.
# That `rtol` is the default for runs of up to `_CHEAP` rounds.
_FINE, _WORTH, _CHEAP = 0.004, 0.006, 1000
# A wide `rtol` does not cut a heat below this many rounds, since that would save no time.
_FEWEST_ROUNDS = 100_000
# A sampled search has missed the worst case if a member of the pool costs this share more.
_MISSED_BY = 0.02
_MISSED = "it missed the worst case, since tuning met a costlier instance; raise runs"


def ranking_rules(options: SearchOptions, horizon: int, count: int, most: int) -> Rules:
    """Return the rules of a race of `count` settings, each with up to `most` times `runs`."""
    rtol = options.rtol or np.clip(_FINE * np.sqrt(horizon / _CHEAP), _FINE, USUAL_RTOL)
    first, largest = min(_FIRST_HEAT, most // 4) * options.runs, most * options.runs
    rules = Rules(_WORTH, first, count * largest, largest_heat=largest).loosened(rtol / _FINE)
    first = max(rules.first_heat, min(first, _FEWEST_ROUNDS // horizon))
    return rules._replace(first_heat=first, largest_heat=max(rules.largest_heat, first))


class InstancePool:
    """The hard instances of one problem. Each search or ranking is one unit of `effort`."""

    def __init__(self, search: Search, key: jax.Array, effort: Effort) -> None:
        checks.one_key(key)
        self._search, self._problem, self._runs = search, search.problem, search.options.runs
        self._keys = (jax.random.fold_in(key, number) for number in itertools.count())
        self._proof_key, self._effort = next(self._keys), effort
        self._pool: list[Bandit] = []
        #: The places in the pool of the instances on which settings are still ranked.
        self._active: list[int] = []
        engine = sampling_engine(search.options.engine)
        self._paired = Paired(objective_of(search.g), search.problem, engine, next(self._keys))

    def _add(self, bandit: Bandit) -> None:
        self._active.append(len(self._pool))
        self._pool.append(bandit)

    def add_worst_of(self, policy: Policy, is_rough: bool = False) -> Finding:
        """Search for the policy's worst instance, add it to the pool, and return the finding."""
        steps = self._search.options.steps
        search = self._search.of(policy, steps=min(steps, _ROUGH_STEPS) if is_rough else steps)
        found = search.find(next(self._keys), self._effort.spend(), is_rough)
        self._paired.scale = min(self._paired.scale, found.report.regret)
        self._add(found.bandit)
        return found

    def add_equal_gaps(self, count: int = _POOL_GAPS) -> None:
        """Add instances with equal gaps, from near ties up to the widest gap."""
        problem, (low, high) = self._problem, self._problem.gap_range
        for gap in np.unique(np.geomspace(np.clip(problem.scale, low, high), high, count)):
            gaps = gap * (np.arange(problem.arms) > 0)
            self._add(problem.bandit(gaps, problem.best_mean(gap, 0.5)))

    def _bandits(self, members: Any) -> list[Bandit]:
        return [self._pool[i] for i in np.arange(len(self._pool))[members]]

    def mean_regrets(self, policies: list[Policy], members: Any, runs: int) -> np.ndarray:
        """Return the regrets `[policies, members]`, from runs on which the policies share noise."""
        return self._paired.means(policies, self._bandits(members), runs)

    def _heat(
        self, samples: np.ndarray, policy: Policy, members: np.ndarray, places: tuple, runs: int
    ) -> np.ndarray:
        """Return `samples` with new runs appended, to make at least `runs`.

        Only the entries `samples[places]` are played. The others get NaN for the new runs.
        """
        free = self._paired.free_runs(samples[..., :0].sum(axis=-1)[places].size)
        fresh = self._paired.samples(
            policy, self._bandits(members), max(runs - samples.shape[-1], free, 2)
        )
        heat = np.full((*samples.shape[:-1], fresh.shape[-1]), np.nan)
        heat[places] = fresh
        return np.concatenate([samples, heat], axis=-1)

    def rank(self, batch_of: Callable[[np.ndarray], Policy], count: int, most: int) -> Placings:
        """Rank `count` settings by their worst case on the pool. Its negative is their cost.

        `batch_of` turns some of those numbers into a batch of policies `[n, 1]`. A setting gets at
        most `most` times `runs`, while it could win, on the instances that could be its worst.
        """
        settings, members, report = np.arange(count), np.array(self._active), self._effort.spend()
        worst_cases, batch = [], batch_of(settings)
        pool = np.array([x.gaps for x in self._pool]), np.array([x.means.max() for x in self._pool])
        fineness = 1 if most > _CHECK_RUNS else ROUGH
        for number in range(count):
            search = self._search.of(entry_of(batch, (count, 1), number))
            if (costs := search.by_formula(lambda x: x[0].estimate(*pool), fineness)) is None:
                break
            worst_cases.append((costs.regret.max(), costs.stderr[costs.regret.argmax()]))
            report((number + 1) / count)
        else:
            regret, error = np.transpose(worst_cases)
            return Placings(np.argsort(regret, kind="stable"), 0.0, Costs(-regret, error, regret))
        rules = ranking_rules(self._search.options, self._problem.horizon, count, most)
        samples, matters = np.zeros((count, len(members), 0)), np.ones((count, len(members)), bool)

        def gains(runs: int, is_open: np.ndarray) -> Costs:
            """Return each setting's worst case, negated, since the race is for the largest."""
            nonlocal samples
            columns = matters[is_open].any(axis=0)
            samples = self._heat(
                samples,
                batch_of(settings[is_open]),
                members[columns],
                np.ix_(is_open, columns),
                runs,
            )
            own = list(map(Costs.of_samples, samples))
            worst = [int(each.regret.argmax()) for each in own]
            for number, (lead, error) in enumerate(map(Costs.behind, own, worst)):
                matters[number] = lead + 2.5 * error >= 0
            report(min(runs / rules.largest_heat, 1))
            return Costs.of_samples(-samples[settings, worst])

        placings = race(gains, np.zeros(count, bool), rules)
        # Keep the worst instance of every setting, since too much and too little exploration fail
        # on different ones.
        means = np.nanmean(samples, axis=-1)[placings.order]
        hardest = [*means.argmax(axis=1), *np.argsort(-means[0])]
        self._active = [self._active[i] for i in dict.fromkeys(hardest)][:_HARDEST]
        return placings

    def _costliest(self, policy: Policy, own: int) -> tuple[int, bool]:
        """Return the index of an instance in the pool that clearly costs more than `own`, or `own`.

        The second value is whether it leads by more than a confirmed peak allows.
        """
        members = np.arange(len(self._pool))
        samples = np.zeros((len(members), 0))

        def costs(runs: int, is_open: np.ndarray) -> Costs:
            nonlocal samples
            samples = self._heat(samples, policy, members[is_open], (is_open,), runs)
            return Costs.of_samples(samples)

        options = self._search.options
        rules = ranking_rules(options, self._problem.horizon, len(members), _CHECK_RUNS)
        tolerance = max(rules.tolerance, _MISSED_BY / 2 * options.looseness)
        rules = rules._replace(tolerance=tolerance, margin=0, caution=2.5)
        (winner, *_), _, found = race(costs, members != own, rules)
        allowed = _MISSED_BY * max(options.looseness, 1) * found.scale[own]
        return winner, found.behind(own)[0][winner] > allowed

    def confirmed(self, policy: Policy, found: Finding) -> Finding:
        """Return what `add_worst_of` found, or any costlier member of the pool, measured afresh."""
        search = self._search.of(policy)
        own = [member is found.bandit for member in self._pool].index(True)
        if found.report.is_computed and (
            reports := search.by_formula(lambda x: list(map(x[0].report, self._pool)))
        ):
            gains = np.array([each.regret - reports[own].regret for each in reports])
            is_beaten = bool(gains.max() > RTOL * abs(reports[own].regret))
            winner = int(gains.argmax()) if is_beaten else own
            report = reports[winner]
        else:
            winner, is_beaten = self._costliest(policy, own)
            # Even if the search was computed, this instance must be measured by runs.
            report = found.report._replace(engine="")
        found = Finding(
            self._pool[winner], report, found.history, _MISSED if is_beaten else found.doubt
        )
        return search.measured(found, next(self._keys), self._effort.spend())

    def worst_case_of(self, policy: Policy) -> WorstCase:
        """Return the policy's worst case, from a new search and a check against the whole pool."""
        search = self._search.of(policy)
        proofs = search.start_certifying(self._proof_key)
        return search.concluded(self.confirmed(policy, self.add_worst_of(policy)), proofs.result())
