"""Recognising panoramas: sets of images that links connect (Brown and Lowe 2007)."""

from collections.abc import Iterable

import numpy as np

from inlier.images.panorama.links import EFFORTS, Linker
from inlier.images.panorama.shortlist import shortlist
from inlier.images.panorama.verdicts import Pair


class Partition:
    """Disjoint sets of the numbers below `count`, each named by its lowest member."""

    def __init__(self, count: int) -> None:
        self.labels = np.arange(count)

    def join(self, first: int, second: int) -> bool:
        """Merge two sets, and tell whether they were apart."""
        low, high = sorted(self.labels[[first, second]])
        if low != high:
            self.labels[self.labels == high] = low
        return bool(low != high)

    def join_all(self, pairs: Iterable[Pair]) -> int:
        return sum(self.join(*pair) for pair in pairs)


def group(linker: Linker) -> list[list[int]]:
    """Every connected set of photos, single ones too, in the order of their first members.

    Quick features settle most pairs, and thorough ones are found only if more than one set remains. Later rounds
    look between sets alone, so a burst of near copies cannot use up all of an image's partners.
    """
    everything = range(len(linker.photos))
    sets = Partition(len(everything))
    for effort in EFFORTS:
        while sets.labels.any():
            pairs = shortlist(linker.features(everything, effort), sets.labels)
            if not sets.join_all(link.pair for link in linker.link_by_features(pairs, effort)):
                break
    return [np.flatnonzero(sets.labels == label).tolist() for label in np.unique(sets.labels)]
