"""The verdict on a pair of images: their matches beat chance, and the overlap that follows looks alike in both."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

import inlier
from inlier.errors import NoFit
from inlier.images.matching import Matches
from inlier.images.panorama.photos import Photo
from inlier.images.patches import facing_forward, magnification, track

Pair = tuple[int, int]

MIN_MATCHES = 6
CLEAR_SCORE = 0.6  # Unrelated images have few matches this clear.
MAX_FALSE_ALARMS = 1e-4  # A pile puts thousands of pairs to the test.
MAX_ZOOM = 12.0
TRACKS, MIN_TRACKS = 128, 8
# Shares of an overlap's patches that agree.
SURE_AGREEMENT = 0.8  # Below this, the remaining matches may hold a better map.
MIN_AGREEMENT = 0.3
# Features that beat chance need less, as one image may be blurred or blank in places. That does not hold for
# features at the same spot of both frames, which may be a date stamp, a logo or dust.
BACKED_AGREEMENT = 0.12
SAME_SPOT = 0.03  # In half diagonals.
RIVALS = 4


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


class _Guess(NamedTuple):
    matrix: np.ndarray
    rest: Matches


def judge(photos: Sequence[Photo], matches: dict[Pair, Matches], pool: Executor) -> dict[Pair, Link | None]:
    """For each pair whose matches beat chance, its link, or None if the rest of the overlap differs.

    A date stamp or a repeated pattern can outvote the true overlap, so the maps in a pair's matches are taken
    out one by one, and the one under which most patches agree wins.
    """
    verdicts: dict[Pair, Link | None] = {}

    def agreement(pair: Pair) -> float:
        return link.agreement if (link := verdicts.get(pair)) else 0.0

    for _ in range(RIVALS):
        # A similarity takes two matches, so it is quick to rule out, and shows in an overlap too narrow for more.
        similarities = _guesses("similarity", photos, matches)
        likely = {pair: each for pair, each in matches.items() if pair in similarities or _has_clear_matches(each)}
        homographies = _guesses("homography", photos, likely)
        for guesses in (homographies, similarities):
            matrices = {pair: guess.matrix for pair, guess in guesses.items() if agreement(pair) < SURE_AGREEMENT}
            for pair, link in confirm(photos, matrices, pool, backed=True).items():
                if pair not in verdicts or (link and link.agreement > agreement(pair)):
                    verdicts[pair] = link
        matches = {
            pair: guess.rest
            for pair, guess in (similarities | homographies).items()
            if agreement(pair) < SURE_AGREEMENT
        }
        if not matches:
            break
    return verdicts


def confirm(
    photos: Sequence[Photo], matrices: dict[Pair, np.ndarray], pool: Executor, backed: bool
) -> dict[Pair, Link | None]:
    """Track patches from each pair's homography, which features may have `backed`: the link, or None."""

    def tracked(pair: Pair) -> Link | None:
        first, second = (photos[index] for index in pair)
        (src, dst, _), agreement, _ = track(first.pyramid, second.pyramid, matrices[pair], TRACKS)
        if len(src) < MIN_TRACKS:
            return None
        has_moved = np.median(np.linalg.norm(first.centred(src) - second.centred(dst), axis=1)) > SAME_SPOT
        needed = BACKED_AGREEMENT if backed and has_moved else MIN_AGREEMENT
        return Link(*pair, src, dst, agreement) if agreement >= needed else None

    return dict(zip(matrices, pool.map(tracked, matrices), strict=True))


def _has_clear_matches(matches: Matches) -> bool:
    return bool(np.count_nonzero(matches.scores < CLEAR_SCORE) >= MIN_MATCHES)


def _guesses(model: str, photos: Sequence[Photo], matches: dict[Pair, Matches]) -> dict[Pair, _Guess]:
    """The maps that beat chance and that a camera could cause."""
    matches = {pair: each for pair, each in matches.items() if len(each.src) >= MIN_MATCHES}
    problems = [(each.src, each.dst) for each in matches.values()]
    fits = inlier.fit_batch(model, problems, scores=[each.scores for each in matches.values()])
    guesses = {}
    for (pair, each), fit in zip(matches.items(), fits, strict=True):
        if isinstance(fit, NoFit) or fit.false_alarms is None or fit.false_alarms > MAX_FALSE_ALARMS:
            continue
        inliers = each.src[fit.inliers]
        matrix = facing_forward(fit.model.matrix, inliers)
        zoom = magnification(matrix, inliers.mean(axis=0)) * photos[pair[0]].radius / photos[pair[1]].radius
        if np.linalg.det(matrix) > 0 and 1 / MAX_ZOOM < zoom < MAX_ZOOM:
            guesses[pair] = _Guess(matrix, each.select(~fit.inliers))
    return guesses
