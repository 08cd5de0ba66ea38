"""The joint search: add, split, merge and remove structures for as long as the penalised likelihood rises."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inlier.engine.arrays import Array
from inlier.engine.requests import reframe
from inlier.fitting.many.parts import (
    JOB,
    LAYERS,
    MEMBER,
    NEAR,
    PRICE,
    SIZE,
    SQUARED,
    UNREST,
    VARIANCE,
    VECTOR,
    measure_part,
    settle,
)
from inlier.fitting.many.proposals import absorb_part, compete, grow, is_thin, sow
from inlier.fitting.many.scene import Sample

PATCHES = 16  # Of each size, for each model, in a round.
PATCH_SIZES = (1, 2, 4)
MOST_FAILURES = 3
SAME_CANDIDATE = 0.7  # Jaccard index.
LEAST_GAIN, WORTH_A_ROUND = 1.0, 10.0  # Nats.
WIDE_ROUNDS, FINE_ROUNDS = 2, 10
CLEARANCE = 5.0  # The least width of the fine kernel, in noise scales.
KEEP = 0.15  # Nats that a structure must earn for each member.
ENTROPY = 0.7  # The share of their labels' entropy that touching structures must earn to stay apart.
FULL_CONTACT = 0.1  # The share of common neighbours at which two structures touch fully.
COVER = 8.0  # Noise scales within which a merged model explains a row.
PAIRS_PER_PART = 2
HOPELESS = 30.0


class Solution(NamedTuple):
    parts: Array
    density: Array
    score: float


class Move(NamedTuple):
    """Put `new` in the place of some parts, if that loses less than `margin`."""

    gain: float
    margin: float
    dropped: list[int]
    new: Array


class Search:
    """One search on one sample. `merit` is each row's chance to be drawn, up to 1."""

    def __init__(self, sample: Sample, merit: Array, rng: np.random.Generator) -> None:
        self.sample, self.scene, self.rng = sample, sample.scene, rng
        self.merit = merit * sample.credit

    def layer(self, parts: Array, index: int) -> Array:
        return parts[..., index * self.scene.stride :][..., : self.scene.count]

    def blank(self, count: int, address: float = 0) -> Array:
        parts = np.zeros((count, LAYERS * self.scene.stride))
        parts[:, JOB] = address
        return parts

    def settle(self, parts: Array, steps: int) -> Solution:
        density = np.empty(self.scene.count)
        return Solution(parts, density, settle(self.scene, parts, steps, density))

    def run(self, guesses: Sequence[tuple[int, Array]]) -> Solution:
        """Search with a wide kernel, which sees thick structures, and then with a fine one."""
        count = self.scene.count
        self.sample.set_kernel(count / 4)
        nothing = self.settle(self.blank(0), 1)
        parts = self.improve(self.try_guesses(nothing, guesses), WIDE_ROUNDS, 1).parts
        near = self.layer(parts, NEAR)
        self.sample.set_kernel(math.sqrt(count), CLEARANCE * np.sqrt(parts[:, VARIANCE]) @ near / (near.sum(0) + 0.05))
        parts[:, UNREST] = math.inf
        return self.drop_thick(self.improve(self.prune(self.settle(parts, 1)), FINE_ROUNDS, 2))

    def improve(self, solution: Solution, rounds: int, patience: int) -> Solution:
        idle = 0
        for _ in range(rounds):
            old, solution = solution, self.split(self.swap(self.add(solution)))
            if solution is not old:
                solution = self.prune(solution)
            progressed = len(solution.parts) > len(old.parts) or solution.score > old.score + WORTH_A_ROUND
            idle = 0 if progressed else idle + 1
            if idle == patience:
                break
        return solution

    def candidates(self, kind: int, centres: Array, sizes: Array, chance: Array, density: Array) -> tuple[Array, Array]:
        """The thin parts that grow from patches of these sizes, and their estimated gains."""
        pool, gains = self.blank(len(centres), self.sample.addresses[kind]), np.full(len(centres), -math.inf)
        radii = self.sample.sorted_distances[centres, np.minimum(sizes, self.scene.count) - 1]
        for index, (part, centre, radius) in enumerate(zip(pool, centres.tolist(), radii.tolist(), strict=True)):
            if sow(self.scene, part, centre, radius, chance):
                gains[index] = grow(self.scene, part, density)
        return pool[gains > -HOPELESS], gains[gains > -HOPELESS]

    def draw(self, chance: Array, count: int) -> Array:
        """Rows in proportion to their chance, spread evenly over it."""
        total = np.cumsum(chance)
        return np.searchsorted(total, self.rng.random(count) * total[-1])

    def add(self, solution: Solution) -> Solution:
        """Grow a pool of candidates where rows are unexplained, and add the best."""
        chance = self.merit * (1.05 - self.layer(solution.parts, MEMBER).sum(0))
        pools = []
        for kind, job in enumerate(self.sample.jobs):
            sizes = np.repeat(PATCH_SIZES, PATCHES) * (2 * job.sample_size + 8)
            pools.append(self.candidates(kind, self.draw(chance, len(sizes)), sizes, chance, solution.density))
        return self.admit(solution, *map(np.concatenate, zip(*pools, strict=True)))

    def try_guesses(self, solution: Solution, guesses: Sequence[tuple[int, Array]]) -> Solution:
        """Grow each raw model from the rows that lie nearest to it."""
        pool, gains = self.blank(len(guesses)), np.empty(len(guesses))
        for index, (kind, vector) in enumerate(guesses):
            job, part = self.sample.jobs[kind], pool[index]
            part[JOB], squared = self.sample.addresses[kind], self.layer(part, SQUARED)
            reframe(job, vector.ctypes.data, part[VECTOR:].ctypes.data, False)
            measure_part(self.scene, part)
            rank = min(2 * job.sample_size + self.scene.count // 50, self.scene.count - 1)
            part[VARIANCE] = np.partition(squared, rank)[rank] + self.scene.least_scale**2
            self.layer(part, MEMBER)[:] = squared <= part[VARIANCE]
            gains[index] = grow(self.scene, part, solution.density)
        return self.admit(solution, pool, gains)

    def admit(self, solution: Solution, pool: Array, gains: Array) -> Solution:
        """Add the best candidates one by one, until a few have failed."""
        members, failures = self.layer(pool, MEMBER), 0
        while failures < MOST_FAILURES and gains.max(initial=-math.inf) > -HOPELESS:
            best = gains.argmax()
            parts = np.concatenate([solution.parts, pool[best : best + 1]])
            self.layer(parts[:-1], MEMBER)[:] *= 1 - members[best]
            trial = self.settle(parts, 4)
            common = np.minimum(members, members[best]).sum(1)
            gains[common >= SAME_CANDIDATE * (members.sum(1) + members[best].sum() - common)] = -math.inf
            if trial.score > solution.score + LEAST_GAIN:
                solution = trial
                for index in np.flatnonzero(gains > -HOPELESS):
                    gains[index] = compete(self.scene, pool[index], solution.density)
            else:
                failures += 1
        return solution

    def swap(self, solution: Solution) -> Solution:
        """Let each other model try for the members of each part."""
        return solution

    def split(self, solution: Solution) -> Solution:
        """Try cutting each part in two across its longest axis."""
        for index in range(len(solution.parts)):
            parts = np.concatenate([solution.parts, solution.parts[index : index + 1]])
            members = self.layer(parts, MEMBER)
            side = _two_means(self.sample.places, members[index] + 1e-12)
            members[index] *= side
            members[-1] *= ~side
            trial = self.settle(parts, 5)
            if trial.score > solution.score + LEAST_GAIN:
                solution = trial
        return solution

    def removals(self, solution: Solution) -> Iterator[Move]:
        parts = solution.parts
        left = np.maximum(1 - self.layer(parts, MEMBER) + self.layer(parts, NEAR) / solution.density, 1e-12)
        for index, gain in enumerate(np.log(left) @ self.sample.credit + parts[:, PRICE]):
            yield Move(gain, KEEP * parts[index, SIZE], [index], parts[:0])

    def merges(self, solution: Solution) -> Iterator[Move]:
        """Merge the pairs in which one part's model comes nearest to explaining the other's members."""
        parts, sizes = solution.parts, solution.parts[:, SIZE].tolist()
        members = self.layer(parts, MEMBER) * self.sample.credit
        misfit = np.log1p(self.layer(parts, SQUARED) / parts[:, VARIANCE, None]) @ members.T / sizes
        misfit[(misfit > misfit.T) | np.eye(len(parts), dtype=bool)] = math.inf
        touch = self.layer(parts, NEAR) @ members.T
        for pair in np.argsort(misfit, axis=None, kind="stable")[: PAIRS_PER_PART * len(parts)].tolist():
            a, b = divmod(pair, len(parts))
            if misfit[a, b] == math.inf:
                return
            union = parts[a : a + 1].copy()
            gain = absorb_part(self.scene, union[0], parts[b], solution.density)
            # Real surfaces are never quite the model, so touching pieces of one must earn more to stay apart.
            entropy = sizes[a] * math.log1p(sizes[b] / sizes[a]) + sizes[b] * math.log1p(sizes[a] / sizes[b])
            contact = (touch[a, b] + touch[b, a]) / (2 * min(sizes[a], sizes[b]))
            explained = self.layer(union[0], SQUARED) < COVER**2 * union[0, VARIANCE]
            cover = min(members[a] @ explained / sizes[a], members[b] @ explained / sizes[b])
            yield Move(gain, ENTROPY * entropy * cover * min(1.0, contact / FULL_CONTACT), [a, b], union)

    def prune(self, solution: Solution) -> Solution:
        """Remove and merge until none of the most promising moves holds."""
        solution = self.settle(solution.parts, 5)
        while True:
            moves = sorted([*self.removals(solution), *self.merges(solution)], key=lambda move: -move[0] - move[1])
            for move in moves[:MOST_FAILURES]:
                kept = [index for index in range(len(solution.parts)) if index not in move.dropped]
                trial = self.settle(np.concatenate([solution.parts[kept], move.new]), 3)
                if trial.score + move.margin > solution.score:
                    solution = trial
                    break
            else:
                return self.drop_thick(solution)

    def drop_thick(self, solution: Solution) -> Solution:
        return self.settle(solution.parts[[is_thin(self.scene, part) for part in solution.parts]], 5)


def _two_means(places: Array, weights: Array) -> Array:
    """Which side of the cut between two clusters along their longest axis each row is on."""
    centred = places - (places @ weights / weights.sum())[:, None]
    along = np.linalg.eigh((centred * weights) @ centred.T)[1][:, -1] @ centred
    moments, total, side = along * weights, weights.sum(), along > 0
    for _ in range(4):
        mass, moment = weights @ side, moments @ side  # The moments of both sides add up to 0.
        side = along > (moment / (mass + 1e-12) - moment / (total - mass + 1e-12)) / 2
    return side
