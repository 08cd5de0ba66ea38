"""Search, label, and search again among the rows that are left."""

from collections.abc import Callable, Sequence

import numpy as np

from inlier.fitting.many.joint import Sites, search_jointly
from inlier.fitting.many.labelling import FRINGE, MEMBER, Claims, claim
from inlier.fitting.many.search import Guess
from inlier.fitting.many.sparse import search_sparse
from inlier.fitting.many.structure import Rows, Structure, Subset, refine, some
from inlier.fitting.request import Request

SAMPLE_ROWS, MOST_SAMPLE_ROWS = 1000, 1280  # A joint search takes a sample of the first size, or all rows.
SURVEY_ROWS = 8192  # What a search found is checked and refined on so many.
PROBED_ROWS, POLISH_ROUNDS = 200, 3
BRISK_ROWS, LARGE_TABLE = 512, 20_000
MOST_PASSES = 12
LEAST_SHARE = 0.001  # Of all rows: the smallest structure.
LEAST_YIELD = 0.02  # Of all rows: a pass over a large table that labels fewer is the last.
SURELY_SEEN = 0.03  # Of the rows of a search: it does not miss a structure of this size.
SAME_SCALES, DISTINCT_SCALES = 2.5, 8.0


class Passes:
    """The structures found so far, and their `claims` on the rows. `pool` holds the rows still to explain."""

    def __init__(self, requests: Sequence[Request], usable: Rows, report: Callable[[float], None]) -> None:
        self.requests, self.pool, self.usable, self.report = requests, usable, len(usable), report
        self.rng = np.random.default_rng(requests[0].seed % 2**64)
        self.claims = Claims(np.full(requests[0].rows, -1, np.int32), np.zeros(requests[0].rows, np.int8))
        self.structures: list[Structure] = []
        self.sizes: list[int] = []

    def run(self, max_count: int | None, guesses: Sequence[Guess]) -> None:
        jointly = True
        for done in range(MOST_PASSES):
            before, was_sampled = len(self.pool), len(self.pool) > MOST_SAMPLE_ROWS
            found, sites = [], None
            if jointly:
                brisk = len(self.pool) > MOST_SAMPLE_ROWS and self.usable > LARGE_TABLE
                rows = some(self.pool, BRISK_ROWS if brisk else SAMPLE_ROWS, self.rng) if was_sampled else self.pool
                found, sites = search_jointly(self.requests, rows, () if done else guesses, brisk, self.rng)
                found = self.vet(found, sites)
            jointly = bool(found) and was_sampled
            if not found:
                found, sites = self.search_sparse(), None
            self.take(found, sites)
            self.report(1 - len(self.pool) / self.usable / (done + 2))
            gained = before - len(self.pool)
            if not gained or not len(self.pool) or (was_sampled and done and gained < LEAST_YIELD * self.usable):
                return
            larger = sum(size > SURELY_SEEN * before or size > len(self.pool) for size in self.sizes)
            if max_count is not None and larger >= max_count:
                return

    def search_sparse(self) -> list[Structure]:
        if not self.structures:
            return search_sparse(self.requests, None)
        return self.vet(search_sparse(self.requests, some(self.pool, SURVEY_ROWS, self.rng)), None)

    def vet(self, found: list[Structure], sites: Sites | None) -> list[Structure]:
        """Refine structures on more rows than the search saw, and drop those that turn out to be none."""
        survey, kept = some(self.pool, SURVEY_ROWS, self.rng), []
        claims = claim(self.requests, survey, found, sites)
        rounds = POLISH_ROUNDS if len(survey) > MOST_SAMPLE_ROWS else 0  # Otherwise the search has seen them all.
        for index, structure in enumerate(found):
            members = survey[claims.rows(index, MEMBER)]
            if len(members) * len(self.pool) < LEAST_SHARE * self.usable * len(survey) or not len(members):
                continue
            if refine(Subset(self.requests[structure.kind], members), structure, rounds):
                kept += [structure] * self.is_new(structure, some(members, PROBED_ROWS, self.rng))
        return kept

    def is_new(self, structure: Structure, members: Rows) -> bool:
        """Whether it is more than the outskirts of an earlier structure. A further piece of one `joins` that."""
        subsets = [Subset(request, members) for request in self.requests]
        for index, earlier in enumerate(self.structures):
            distance = np.median(subsets[earlier.kind].residuals(earlier.vector))
            if distance > DISTINCT_SCALES * structure.scale:
                continue
            if distance < SAME_SCALES * earlier.scale:
                structure.joins = index
                return True
            if structure.prior is None or np.mean(self.claims.owner[members] == index) > 0.5:
                return False
        return True

    def take(self, found: list[Structure], sites: Sites | None) -> None:
        """Label the pool, and leave in it the rows that no structure accounts for."""
        if not found:
            return
        claims, numbers = claim(self.requests, self.pool, found, sites), []
        sizes = np.bincount(claims.owner[claims.standing == MEMBER], minlength=len(found))
        for structure, size in zip(found, sizes.tolist(), strict=True):
            numbers.append(len(self.structures) if structure.joins is None else structure.joins)
            if structure.joins is None:
                self.structures.append(structure)
                self.sizes.append(0)
            self.sizes[numbers[-1]] += size
        claimed = claims.owner >= 0
        rows = self.pool[claimed]
        self.claims.owner[rows] = np.array(numbers, np.int32)[claims.owner[claimed]]
        self.claims.standing[rows] = claims.standing[claimed]
        self.pool = self.pool[claims.standing < FRINGE]
