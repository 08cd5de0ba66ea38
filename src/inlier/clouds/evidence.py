"""Whether two aligned scans really show the same place.

A small distance proves little. Any floor can be laid on any other, and any corner of a room fits into any other. So
the scans must agree in every direction in which they could move, and in what is left without their largest planes.
"""

from typing import NamedTuple

import numpy as np

from inlier.clouds import icp
from inlier.clouds.scans import Surface

POINTS = 2000
REACH = 8.0  # Cells within which another surface is a conflict. Beyond, it is more likely hidden from the other scan.
NEAR = 0.8  # Of the spacing of the points.
FAN = 0.3  # Sideways cells allowed for each cell of height above a surface, since its normal is not exact.
MIN_COSINE = 0.85
LEAST_MISFIT = 0.01
MAIN_PLANES = 6  # As many as a room has.
PLANE_TRIALS = 40
BENEFIT_OF_DOUBT = 0.04  # This share of the overlap counts as detail that agrees, so that bare scenes can pass.

# Each lies between the values of right and of wrong poses on scans of rooms, streets, tables and terrain.
MIN_AGREEMENT = 0.3
# These two go by the number of matches behind a pose: the fewer, the better it must fit.
MIN_DETAIL = {10: 0.75, 60: 0.55, 300: 0.5}
MIN_FIRMNESS = {10: 0.25, 60: 0.14, 300: 0.07}


class Evidence(NamedTuple):
    """Shares of the overlap, which is the part of a scan that lies on, above or below the other's surface."""

    agreement: float = 0.0  # The share that lies on the other's surface, with the same normal.
    firmness: float = 0.0  # The same share among the points that resist the least resisted motion.
    detail: float = 0.0  # The share that is near the other scan, among the points off the main planes.
    area: float = 0.0  # The number of cells that agree.
    misfit: float = 0.0  # The typical distance among those, over the surfaces' thickness.

    def convinces(self, support: int) -> bool:
        detail, firmness = (np.interp(support, list(ends), list(ends.values())) for ends in (MIN_DETAIL, MIN_FIRMNESS))
        return bool(self.agreement >= MIN_AGREEMENT and self.detail >= detail and self.firmness >= firmness)

    @property
    def slides(self) -> bool:
        """Whether the only objection is that the pose is not determined."""
        return self.firmness < min(MIN_FIRMNESS.values()) and self._replace(firmness=1.0).convinces(0)

    @property
    def merit(self) -> float:
        return max(self.firmness, 0.01) * self.detail**2 * self.area**0.5


def weigh(source: Surface, target: Surface, pose: np.ndarray) -> Evidence:
    """Look from each scan at the other, since either may hold what the other lacks."""
    both = _weigh_one_way(source, target, pose), _weigh_one_way(target, source, np.linalg.inv(pose))
    return Evidence(*np.mean(both, axis=0).tolist())


def _weigh_one_way(source: Surface, target: Surface, pose: np.ndarray) -> Evidence:
    pairs, cell = icp.pair_up(source, target, pose, POINTS, REACH), target.cell
    heights = np.abs(np.einsum("ij,ij->i", pairs.places - target.points[pairs.partners], pairs.target_slopes[:, 3:]))
    near = NEAR * np.maximum(cell, target.spreads[pairs.partners, 1])
    overlaps = pairs.gaps**2 - heights**2 < (near + FAN * heights) ** 2
    pairs, near = pairs.where(overlaps), near[overlaps]
    tolerance = np.minimum(pairs.thickness + cell / 20, cell / 2)
    agrees = (np.abs(pairs.distances) < tolerance) & (pairs.cosines > MIN_COSINE)
    if agrees.sum() < icp.MIN_PAIRS:
        return Evidence()
    detail, doubt = _off_main_planes(pairs, agrees, cell), BENEFIT_OF_DOUBT * len(agrees)
    return Evidence(
        agreement=agrees.mean(),
        firmness=_firmness(pairs, agrees, cell),
        detail=((pairs.gaps < near)[detail].sum() + doubt) / (detail.sum() + doubt),
        area=agrees.sum() * np.ceil(len(source.points) / POINTS),
        misfit=np.abs(pairs.distances / pairs.thickness)[agrees].mean() + LEAST_MISFIT,
    )


def _firmness(pairs: icp.Pairs, agrees: np.ndarray, cell: float) -> float:
    """The least ratio, over all motions, of the resistance from the points that agree to that from all."""
    # Noise in the two scans' normals is independent, so it adds nothing to their product.
    agreed = pairs.source_slopes[agrees].T @ pairs.target_slopes[agrees]
    # One imaginary point that disagrees resists every motion, so a motion that nothing resists scores 0.
    center, spread = pairs.places.mean(axis=0), pairs.places.std(axis=0) + cell
    lever = np.hstack([np.cross(center, np.eye(3)), np.eye(3)])
    imaginary = lever.T @ lever + np.diag([*(spread @ spread - spread**2), 0, 0, 0])
    whiten = np.linalg.inv(np.linalg.cholesky(pairs.source_slopes.T @ pairs.source_slopes + imaginary))
    return np.linalg.eigvalsh(whiten @ (agreed + agreed.T) @ whiten.T)[0] / 2


def _off_main_planes(pairs: icp.Pairs, agrees: np.ndarray, cell: float) -> np.ndarray:
    """Which points are left after the largest planes on which the scans agree are taken out, one by one."""
    places, normals, left = pairs.places, pairs.source_slopes[:, 3:], np.ones(len(agrees), bool)
    for _ in range(MAIN_PLANES):
        trials = np.flatnonzero(left & agrees)
        if len(trials) < icp.MIN_PAIRS:
            break
        trials, rest = trials[:: len(trials) // PLANE_TRIALS + 1], places[left]
        near = np.abs(normals[trials] @ rest.T - (places[trials] * normals[trials]).sum(axis=1)[:, None]) < cell
        on_plane = near[np.count_nonzero(near, axis=1).argmax()]
        for _ in range(2):
            center = rest[on_plane].mean(axis=0)
            offsets = rest[on_plane] - center
            on_plane = np.abs((rest - center) @ np.linalg.eigh(offsets.T @ offsets)[1][:, 0]) < cell
        left[left] = ~on_plane
    return left
