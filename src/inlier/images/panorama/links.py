"""The links between photos that have been found so far, and the search for more."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from inlier.images.features import Features, quick_features, thorough_features
from inlier.images.matching import match
from inlier.images.panorama.photos import Photo
from inlier.images.panorama.verdicts import Link, Pair, confirm, judge
from inlier.images.pyramid import Pyramid

Progress = Callable[[float, float, str], None]
Result = TypeVar("Result")

# Tried in turn: ORB; SIFT on a small copy, for zoom and blur; SIFT on a large one, for narrow overlaps.
DETECTORS: tuple[Callable[[Pyramid], Features], ...] = (
    quick_features,
    partial(thorough_features, pixels=45_000, count=600),
    partial(thorough_features, pixels=400_000, count=2500),
)
EFFORTS = range(len(DETECTORS))


class Linker:
    """Tries pairs of photos, and remembers features and verdicts."""

    def __init__(self, photos: Sequence[Photo], pool: Executor, progress: Progress) -> None:
        self.photos, self._pool, self._progress = photos, pool, progress
        self.links: dict[Pair, Link] = {}
        self.lookalikes: list[Pair] = []  # Matches beat chance, yet the rest of the overlap differs.
        self._tried: set[tuple[Pair, int]] = set()
        self._features = cache(lambda index, effort: DETECTORS[effort](photos[index].pyramid))

    def features(self, indices: Sequence[int], effort: int) -> list[Features]:
        return self._each("Finding features", lambda index: self._features(index, effort), indices)

    def link_by_features(self, pairs: Sequence[Pair], effort: int) -> list[Link]:
        """Judge the pairs that have not been tried with this effort, and return the new links."""
        pairs = [pair for pair in pairs if pair not in self.links and (pair, effort) not in self._tried]
        self._tried.update((pair, effort) for pair in pairs)
        indices = sorted({index for pair in pairs for index in pair})
        found = dict(zip(indices, self.features(indices, effort), strict=True))
        matched = self._each("Matching", lambda pair: match(found[pair[0]], found[pair[1]]), pairs)
        verdicts = judge(self.photos, dict(zip(pairs, matched, strict=True)), self._pool)
        self.lookalikes += [pair for pair, link in verdicts.items() if link is None]
        return self._record(verdicts)

    def link_by_tracking(self, guesses: dict[Pair, np.ndarray]) -> list[Link]:
        """Link the pairs that look alike under a guess of their homography, and return the new links."""
        return self._record(confirm(self.photos, guesses, self._pool, backed=False))

    def _record(self, verdicts: dict[Pair, Link | None]) -> list[Link]:
        links = {pair: link for pair, link in verdicts.items() if link is not None}
        self.links |= links
        return list(links.values())

    def _each(self, stage: str, work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        results = []
        for result in self._pool.map(work, items):
            results.append(result)
            self._progress(len(results), len(items), stage)
        return results
