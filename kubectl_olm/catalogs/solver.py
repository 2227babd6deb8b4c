"""Finds the set of bundles that OLM's SAT solver would, or the demands that contradict each other.

OLM meets its demands breadth first, each with the first candidate that still leaves a solution. So does
this, but it never backtracks: a pass takes the first candidate that nothing rules out, each dead end teaches
which bundles cannot go together, and the next pass starts afresh. One pass learns of all operators at once,
so independent ones cost linear time, and a candidate is only read when those before it have failed.

Where OLM must take back an earlier guess it loses its place in the later ones, and its answer is arbitrary.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError

MAX_STEPS = 1_000_000  # a step is about the time to look at one candidate
_STEPS_OF_A_DEMAND = 2


class Budget:
    """Resolution is NP-complete, so a catalog could keep us busy for ever."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > MAX_STEPS:
            message = f"the dependencies are too tangled to predict: no answer in {MAX_STEPS:,} steps"
            raise OlmError(message, code=Code.PATH_UNKNOWN)


class Candidate(Protocol):
    @property
    def claims(self) -> Sequence[Hashable]:
        """What no second bundle may have, such as its package."""


B = TypeVar("B", bound=Candidate)


@dataclass(frozen=True, eq=False, kw_only=True)
class Demand(Generic[B]):
    """Some bundle that it accepts must be chosen, if its owner is."""

    reason: object  # for the caller's explanation
    candidates: Callable[[], Iterable[B]]  # all that it accepts, the best first
    accepts: Callable[[B], bool]
    claim: Hashable = None  # one that all candidates have, if there is one
    owner: B | None = None


@dataclass(frozen=True, eq=False)
class DeadEnd(Generic[B]):
    """A demand that cannot be met once all of `bundles` are chosen."""

    demand: Demand[B]
    bundles: frozenset[B]
    clashes: list[tuple[B, B, Hashable]]  # a candidate, and the chosen bundle that has its claim
    causes: list["DeadEnd[B]"]  # which ruled out the other candidates
    holder: B | None = None  # it has the demand's own claim, so no candidate was looked at

    def with_causes(self) -> list["DeadEnd[B]"]:
        found, seen = [self], {self}
        for each in found:  # which grows meanwhile
            new = [cause for cause in dict.fromkeys(each.causes) if cause not in seen]
            found += new
            seen.update(new)
        return found


class Search(Generic[B]):
    def __init__(self, demands_of: Callable[[B], Iterable[Demand[B]]], budget: Budget) -> None:
        self._demands_of, self._budget = demands_of, budget
        self._dead_ends: dict[B, list[DeadEnd[B]]] = defaultdict(list)
        self._chosen: dict[B, None] = {}
        self._holders: dict[Hashable, B] = {}

    def solve(self, roots: Sequence[Demand[B]]) -> Mapping[Demand[B], B] | DeadEnd[B]:
        """The bundle that meets each demand, in the order of choosing, or the proof that there is none."""
        while True:
            self._chosen, self._holders = {}, {}
            met: dict[Demand[B], B] = {}
            level, dead_ends = roots, list[DeadEnd[B]]()
            while level and not dead_ends:
                new = []
                for demand in level:
                    outcome = self._meet(demand)
                    if isinstance(outcome, DeadEnd):
                        if not outcome.bundles:
                            return outcome
                        dead_ends.append(outcome)
                        continue
                    met[demand] = outcome
                    if outcome not in self._chosen:
                        self._chosen[outcome] = None
                        self._holders |= dict.fromkeys(outcome.claims, outcome)
                        new.append(outcome)
                level = [demand for bundle in new for demand in self._demands_of(bundle)]
            if not dead_ends:
                return met
            for dead_end in dead_ends:
                for bundle in dead_end.bundles:
                    self._dead_ends[bundle].append(dead_end)

    def _meet(self, demand: Demand[B]) -> B | DeadEnd[B]:
        self._budget.spend(_STEPS_OF_A_DEMAND)
        blamed = {demand.owner} if demand.owner else set()
        if holder := self._holders.get(demand.claim):
            if demand.accepts(holder):
                return holder
            return DeadEnd(demand, frozenset({holder, *blamed}), [], [], holder)
        if demand.claim is None and (
            chosen := next(filter(demand.accepts, self._counted(self._chosen)), None)
        ):
            return chosen
        clashes, causes = [], []
        for candidate in self._counted(demand.candidates()):
            if cause := self._ruling_out(candidate):
                causes.append(cause)
                blamed |= cause.bundles - {candidate}
            elif claim := next((each for each in candidate.claims if each in self._holders), None):
                clashes.append((candidate, self._holders[claim], claim))
                blamed.add(self._holders[claim])
            else:
                return candidate
        return DeadEnd(demand, frozenset(blamed), clashes, causes)

    def _ruling_out(self, candidate: B) -> DeadEnd[B] | None:
        for dead_end in self._dead_ends.get(candidate, ()):
            self._budget.spend(len(dead_end.bundles))
            if all(each is candidate or each in self._chosen for each in dead_end.bundles):
                return dead_end
        return None

    def _counted(self, bundles: Iterable[B]) -> Iterator[B]:
        for bundle in bundles:
            self._budget.spend(1)
            yield bundle
