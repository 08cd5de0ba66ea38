"""Joining the pieces of a scanned surface that is slightly warped, as a ceiling or a cambered road is.

Pieces fit such a surface better than one model does, but they meet without a step, and one model is not much worse.
"""

from collections.abc import Sequence

import numpy as np

from inlier.fitting.many.labelling import MEMBER, Claims
from inlier.fitting.many.structure import Rows, Structure, Subset, refine, some
from inlier.fitting.many.vetting import POLISH_ROUNDS, SURVEY_ROWS
from inlier.fitting.request import Request
from inlier.linalg.neighbours import KdTree

NEIGHBOURS, LEAST_CONTACTS = 6, 12
AGREEMENT, LEAST_AGREEING = 3.0, 0.72  # Noise scales within which this share of a seam's rows must fit both pieces.
MOST_SLOPE = 0.1  # At which the smaller piece leaves the other's model, away from the seam.
MOST_THICKENING = 6.0  # Of the pieces' own noise, which each must stay within.
MEDIAN_RESIDUAL = 0.765  # Of Student's law, in its scales.
PROBED_ROWS, SLOPE_ROWS = 512, 64


def join_pieces(
    requests: Sequence[Request], structures: Sequence[Structure], claims: Claims, rng: np.random.Generator
) -> None:
    """Give the rows of each piece to the largest piece of its surface, whose model then fits them all."""
    rows = some(np.flatnonzero(claims.standing == MEMBER), SURVEY_ROWS, rng)
    if len(structures) < 2 or len(rows) <= NEIGHBOURS:
        return
    coordinates, piece = requests[0].geometry.columns - requests[0].geometry.extras, claims.owner[rows]
    others = KdTree(requests[0].table[:coordinates, rows].T).neighbours(NEIGHBOURS)[1]
    near, rank = np.nonzero(piece[:, None] != piece[others])
    ends = np.stack([near, others[near, rank]])
    pairs = np.sort(piece[ends], axis=0).T @ [len(structures), 1]
    contacts, scales = np.bincount(pairs), [structure.scale for structure in structures]
    surface = np.arange(len(structures), dtype=np.int32)
    for pair in np.argsort(-contacts, kind="stable")[: np.count_nonzero(contacts >= LEAST_CONTACTS)].tolist():
        touching = divmod(pair, len(structures))
        small, large = sorted(surface[list(touching)].tolist(), key=lambda index: structures[index].size)
        if small == large or structures[small].kind != structures[large].kind:
            continue
        request, joined = requests[structures[large].kind], np.isin(surface, (small, large))
        seam = Subset(request, rows[ends[:, pairs == pair].ravel()])
        reach = AGREEMENT * max(structures[small].scale, structures[large].scale)
        if np.mean([seam.residuals(structures[index].vector) < reach for index in (small, large)]) < LEAST_AGREEING:
            continue
        probes = Subset(request, some(rows[surface[piece] == small], SLOPE_ROWS, rng))
        runs = KdTree(seam.table[:coordinates].T).nearest(probes.table[:coordinates].T)[0]
        if np.median(probes.residuals(structures[large].vector)) > MOST_SLOPE * np.median(runs) + reach / AGREEMENT:
            continue
        chosen = some(np.flatnonzero(joined[piece]), PROBED_ROWS, rng)
        union = _unite(Subset(request, rows[chosen]), structures[large], piece[chosen], scales)
        if union is not None:
            structures[large].vector, structures[large].scale = union.vector, union.scale
            structures[large].size += structures[small].size
            surface[joined] = large
    if (surface != np.arange(len(surface))).any():
        claims.owner[:] = np.append(surface, -1)[claims.owner]


def _unite(members: Subset, start: Structure, piece: Rows, scales: list[float]) -> Structure | None:
    """One model for the members of several pieces, unless it is too far from any of them."""
    union = Structure(start.kind, start.vector, MOST_THICKENING * start.scale, None, 0)
    if not refine(members, union, POLISH_ROUNDS):
        return None
    residuals = members.residuals(union.vector) / MEDIAN_RESIDUAL
    union.scale, numbers = max(float(np.median(residuals)), start.scale), np.unique(piece).tolist()
    allowed = MOST_THICKENING * np.take(scales, piece).mean()
    return union if all(np.median(residuals[piece == number]) < allowed for number in numbers) else None
