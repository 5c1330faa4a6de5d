"""The instances of a class of rewards that a search may try: gaps, and a law for each side."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from gregret_jax.estimation.heats import Heats
from gregret_jax.evaluator import Costs
from gregret_jax.objectives.survey import evaluate
from gregret_jax.rewards import Bandit
from gregret_jax.search.space import Candidate, Space, in_order

#: An instance stays this share of a gap, or of the means' range, clear of a tie between rewards.
CLEARANCE = 1e-3


@dataclasses.dataclass(frozen=True, kw_only=True)
class LawSpace(Space):
    """A `Space` whose candidates have `laws`. They are simulated in `heats`, and never climbed."""

    evaluator: Any = None
    heats: Heats
    ignores_best_mean: bool

    @property
    def height_matters(self) -> bool:
        return not self.ignores_best_mean

    def placements(self) -> list[Candidate]:
        """Return the usual placements, moved to where a constant arm cannot tie with 0 or 1."""
        placements = super().placements()
        if not self.height_matters:
            return placements
        heights = np.clip([x.height for x in placements], CLEARANCE, 1 - CLEARANCE).tolist()
        return [dataclasses.replace(x, height=y) for x, y in zip(placements, heights, strict=True)]

    def bandit(self, instance: Candidate) -> Bandit:
        if instance.laws is None:
            return super().bandit(instance)
        ([gaps], [best]), kind = self.arrays([instance]), self.problem.family.kind
        laws = [instance.laws[1] if gap else instance.laws[0] for gap in gaps]
        parameters = kind.parameters_for(best - gaps, laws)  # type: ignore[attr-defined]
        return self.problem.family.from_gaps(gaps, self.problem.sigma, best, **parameters)

    def work(self, instances: Sequence[Candidate]) -> np.ndarray:
        return np.full(len(instances), self.problem.horizon)

    def costs(
        self, instances: Sequence[Candidate], runs: int = 0, wanted: np.ndarray | bool = True
    ) -> Costs:
        losses = evaluate(self.pieces.g, self.arrays(instances)[0])
        costs = self.heats.costs(instances, losses, self.bandit, runs, wanted)
        # Scale the pulls until they explain the regret, which need not be a sum over them.
        totals = (losses * costs.pulls).sum(axis=1)
        ratios = np.divide(costs.regret, totals, out=np.ones(len(totals)), where=totals != 0)
        return costs._replace(pulls=in_order(instances, ratios[:, None] * costs.pulls))
