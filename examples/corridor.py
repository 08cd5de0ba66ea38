"""A robot in a circular corridor finds out where it is by seeing doors. Pass a file name to save a picture."""

import sys

import numpy as np

from inlier.bayes import Discrete, DiscreteFilter

CELLS, DOORS, STEPS, START = 20, [1, 2, 4, 8, 13, 14, 15], 30, 6
MOVES = {0: 0.05, 1: 0.9, 2: 0.05}  # Told to go one cell, the robot may stall or overshoot.

transition = sum(chance * np.roll(np.eye(CELLS), cells, axis=1) for cells, chance in MOVES.items())
sees_door = np.where(np.isin(np.arange(CELLS), DOORS), 0.95, 0.05)
corridor = DiscreteFilter(transition, likelihood=np.column_stack([1 - sees_door, sees_door]))

rng = np.random.default_rng(2)
truth = np.cumsum([START, *Discrete(MOVES).sample(STEPS - 1, rng)]) % CELLS
sightings = rng.random(STEPS) < sees_door[truth]

lost = Discrete.uniform(range(CELLS))
run = corridor.filter(lost, sightings)
last = run.belief()
print(f"The robot is in cell {truth[-1]}. Its best guesses:")
for cell in sorted(last, key=lambda cell: -last[cell])[:3]:
    print(f"  cell {cell:2} with probability {last[cell]:.2f}")
print(f"The likeliest path is right at {(corridor.most_likely_path(lost, sightings) == truth).sum()} of {STEPS} steps.")

if len(sys.argv) > 1:
    run.plot().figure.savefig(sys.argv[1])
