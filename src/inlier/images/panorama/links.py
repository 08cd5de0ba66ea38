"""The verdict on a pair of images: their matches beat chance, and the overlap that follows looks alike in both."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

import inlier
from inlier.errors import NoFit
from inlier.images.features import Features, quick_features, thorough_features
from inlier.images.matching import Matches, match
from inlier.images.panorama.photos import Photo
from inlier.images.pyramid import Pyramid
from inlier.images.tracking import facing_forward, magnification, track

Pair = tuple[int, int]
Progress = Callable[[float, float, str], None]
Result = TypeVar("Result")

# Tried in turn: ORB; SIFT on a small copy, for zoom and blur; SIFT on a large one, for narrow overlaps.
DETECTORS: tuple[Callable[[Pyramid], Features], ...] = (
    quick_features,
    partial(thorough_features, pixels=45_000, count=600),
    partial(thorough_features, pixels=400_000, count=2500),
)
EFFORTS = range(len(DETECTORS))
CLEAR_SCORE = 0.6  # Unrelated images have few matches this clear.
MIN_MATCHES = 6
MAX_FALSE_ALARMS = 1e-4  # A pile puts thousands of pairs to the test.
TRACKS = 128
MIN_TRACKS = 8
MIN_AGREEMENT = 0.3
# Features that beat chance need less, as one image may be blurred or blank in places. That does not hold for
# features at the same spot of both frames, which may be a date stamp, a logo or dust.
BACKED_AGREEMENT, SAME_SPOT = 0.12, 0.03  # The spot is in half diagonals.
MAX_ZOOM = 12.0


class Link(NamedTuple):
    """Images `first` and `second` overlap: `src` in the one shows the same as `dst` in the other, in pixels."""

    first: int
    second: int
    src: np.ndarray
    dst: np.ndarray
    agreement: float

    @property
    def pair(self) -> Pair:
        return self.first, self.second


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
        matches = {pair: each for pair, each in zip(pairs, matched, strict=True) if len(each.src) >= MIN_MATCHES}
        # A similarity takes two matches, so it is quick to rule out, and shows in an overlap too narrow for more.
        similarities = self._fitted("similarity", matches)
        likely = {
            pair: each
            for pair, each in matches.items()
            if pair in similarities or np.count_nonzero(each.scores < CLEAR_SCORE) >= MIN_MATCHES
        }
        homographies = self._fitted("homography", likely)
        links = self.link_by_tracking(homographies, backed=True) + self.link_by_tracking(similarities, backed=True)
        self.lookalikes += [pair for pair in homographies | similarities if pair not in self.links]
        return links

    def link_by_tracking(self, guesses: dict[Pair, np.ndarray], backed: bool = False) -> list[Link]:
        """Link the pairs that look alike under a guess of their homography, and return the new links."""
        guesses = {pair: matrix for pair, matrix in guesses.items() if pair not in self.links}
        verdicts = self._pool.map(partial(self._tracked, backed), guesses, guesses.values())
        links = [link for link in verdicts if link is not None]
        self.links.update((link.pair, link) for link in links)
        return links

    def _each(self, stage: str, work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        results = []
        for result in self._pool.map(work, items):
            results.append(result)
            self._progress(len(results), len(items), stage)
        return results

    def _fitted(self, model: str, matches: dict[Pair, Matches]) -> dict[Pair, np.ndarray]:
        problems = [(found.src, found.dst) for found in matches.values()]
        fits = inlier.fit_batch(model, problems, scores=[found.scores for found in matches.values()])
        guesses = {}
        for (pair, found), fit in zip(matches.items(), fits, strict=True):
            if isinstance(fit, NoFit) or fit.false_alarms is None or fit.false_alarms > MAX_FALSE_ALARMS:
                continue
            inliers = found.src[fit.inliers]
            matrix, middle = facing_forward(fit.model.matrix, inliers), inliers.mean(axis=0)
            zoom = magnification(matrix, middle) * self.photos[pair[0]].radius / self.photos[pair[1]].radius
            if np.linalg.det(matrix) > 0 and 1 / MAX_ZOOM < zoom < MAX_ZOOM:
                guesses[pair] = matrix
        return guesses

    def _tracked(self, backed: bool, pair: Pair, matrix: np.ndarray) -> Link | None:
        first, second = (self.photos[index] for index in pair)
        (src, dst, _), agreement = track(first.pyramid, second.pyramid, matrix, TRACKS)
        if len(src) < MIN_TRACKS:
            return None
        has_moved = np.median(np.linalg.norm(first.centred(src) - second.centred(dst), axis=1)) > SAME_SPOT
        needed = BACKED_AGREEMENT if backed and has_moved else MIN_AGREEMENT
        return Link(*pair, src, dst, agreement) if agreement >= needed else None
