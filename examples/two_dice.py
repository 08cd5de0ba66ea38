"""Two dice: sums, joint tables, conditioning and independence."""

from inlier.bayes import Discrete

die = Discrete.uniform(range(1, 7))
total = die + die
for outcome, probability in total.items():
    print(f"P(sum = {outcome:2}) = {36 * probability:.0f}/36")
print(f"mean {total.mean:.4g}, variance {total.variance:.4g}")

dice = Discrete.joint(red=die, blue=die).extend("total", lambda roll: {roll.red + roll.blue: 1})
print("The red die, given a sum of 10:", dice.conditional(total=10).marginal("red"), sep="\n")
print("Red and blue are independent:", dice.independent("red", "blue"))
print("... and once the sum is known:", dice.independent("red", "blue", given="total"))
