"""Is the door open? A robot looks twice, then pushes it shut and looks again."""

from inlier.bayes import Discrete, DiscreteFilter

LOOKS_OPEN, LOOKS_CLOSED = 0, 1

door = Discrete({"open": 0.5, "closed": 0.5})
print(f"After one look, P(open) = {door.update({'open': 0.6, 'closed': 0.3})['open']:.4f}")

transition = {
    "wait": [[1.0, 0.0], [0.0, 1.0]],
    "push": [[0.1, 0.9], [0.0, 1.0]],  # A push shuts an open door nine times in ten.
}
robot = DiscreteFilter(transition, likelihood=[[0.6, 0.4], [0.3, 0.7]])
looks, actions = [LOOKS_OPEN, LOOKS_OPEN, LOOKS_CLOSED], ["wait", "push"]
print("P(open) after each look:", robot.filter(door, looks, actions).probabilities[:, 0].round(4))
print("The likeliest story:", robot.most_likely_path(door, looks, actions))
