"""Draw the manual's figures into this folder: python docs/figures/draw.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

import inlier
from inlier.plots import style

FOLDER = Path(__file__).parent


def panels(count, height=3.1):
    figure = Figure(figsize=(9, height), dpi=100, layout="constrained")
    return figure, [style.tidy(ax) for ax in np.atleast_1d(figure.subplots(1, count))]


def square(ax, title):
    ax.set(xlim=(0, 10), ylim=(0, 10), xticks=[], yticks=[])
    ax.set_title(title, fontsize="medium")


def along(rng, start, end, count, noise):
    return rng.normal(np.linspace(start, end, count), noise)


def first_fit(rng):
    x, y = np.loadtxt(FOLDER.parents[1] / "examples" / "calibration.csv", delimiter=",", skiprows=1).T
    figure = inlier.fit("linear", x, y).plot().figure
    figure.set_dpi(100)
    return figure


def failures(rng):
    figure, axes = panels(3, 3.5)
    cases = {
        "Vertical data": along(rng, (5, 1), (5, 9), 50, 0.2),
        "Outliers": np.vstack([along(rng, (1, 2), (9, 8), 45, 0.12), rng.uniform((6, 0.5), (9.5, 3.5), (10, 2))]),
        "Several structures": np.vstack([along(rng, (1, 1), (9, 9), 45, 0.1), along(rng, (1, 8), (9, 2), 35, 0.1)]),
    }
    for ax, (title, points) in zip(axes, cases.items(), strict=True):
        style.scatter(ax, points, color=style.CLUTTER)
        plain = inlier.fit("linear", *points.T, method="ls").model
        ax.plot([0, 10], plain(np.array([0.0, 10.0])), "--", color=style.OUTLIER, label="least squares of y on x")
        for fit in inlier.fit_all("line", points).fits:
            ends = fit.model.point + np.outer([-20, 20], fit.model.direction)
            ax.plot(*ends.T, color=style.INLIER, label='inlier.fit_all("line")')
        square(ax, title)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def losses(rng):
    figure, (left, right) = panels(2)
    r = np.linspace(-7, 7, 701)
    huber, cauchy, tukey = 1.345, 2.385, 4.685  # Each keeps 95 % of the efficiency of least squares.
    curves = {
        "squared": (r**2 / 2, "-"),
        "absolute": (abs(r), ":"),
        "Huber": (np.where(abs(r) < huber, r**2 / 2, huber * (abs(r) - huber / 2)), "--"),
        "Cauchy": (cauchy**2 / 2 * np.log1p((r / cauchy) ** 2), "-."),
        "Tukey": (tukey**2 / 6 * (1 - np.clip(1 - (r / tukey) ** 2, 0, 1) ** 3), (0, (6, 1))),
    }
    for color, (name, (loss, dashes)) in zip(style.PALETTE, curves.items(), strict=False):
        left.plot(r, loss, color=color, linestyle=dashes, label=name)
        right.plot(r, np.gradient(loss, r), color=color, linestyle=dashes)
    left.set(ylim=(0, 9), xlabel="residual / noise", ylabel="loss")
    right.set(ylim=(-3, 3), xlabel="residual / noise", ylabel="pull")
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def ransac(rng):
    figure, axes = panels(3, 3.2)
    points, threshold = np.vstack([along(rng, (0.5, 2), (9.5, 8), 40, 0.12), rng.uniform(0.3, 9.7, (40, 2))]), 0.35
    for ax, sample in zip(axes, ([45, 62], [12, 51], [5, 33]), strict=True):
        line = inlier.fit("line", points[sample], method="ls").model
        near = abs(line.residuals(points)) <= threshold
        ends = line.point + np.outer([-20, 20], line.direction)
        edge = threshold * np.asarray(line.normal)
        ax.fill(*np.vstack([ends + edge, ends[::-1] - edge]).T, color=style.BAND, alpha=0.3, linewidth=0)
        style.scatter(ax, points[near], crowd=len(points))
        style.scatter(ax, points[~near], crowd=len(points), color=style.OUTLIER, marker="x")
        ax.plot(*points[sample].T, "o", color=style.MODEL, markersize=11, fillstyle="none")
        square(ax, f"{near.sum()} rows agree")
    return figure


def threshold(rng):
    figure, (ax,) = panels(1, 2.8)
    points = np.vstack([along(rng, (0, 2), (10, 8), 1500, 0.1), rng.uniform(0, 10, (9000, 2))])
    fit = inlier.fit("line", points)
    bins = np.linspace(-1.2, 1.2, 97)
    groups = [fit.residuals[fit.inliers], fit.residuals[~fit.inliers]]
    ax.hist(groups, bins, stacked=True, color=[style.INLIER, style.ORANGE], label=["inliers", "outliers"])
    for side, label in ((1, "the threshold found"), (-1, "_")):
        ax.axvline(side * fit.threshold, color=style.MODEL, linestyle="--", linewidth=1, label=label)
    ax.set(xlabel=f"residual (true noise 0.1, estimated {fit.noise:.3f})", ylabel="rows")
    style.legend(ax)
    return figure


def bayes(rng):
    figure, (ax,) = panels(1, 2.8)
    motion, sensor = inlier.bayes.Motion([[1.0]], [[0.6]], control=[[1.0]]), inlier.bayes.Sensor([[1.0]], [[0.5]])
    kalman, before = inlier.bayes.Kalman(motion, sensor), inlier.bayes.Gaussian([1.0], [[0.25]])
    predicted = kalman.predict(before, action=[4.0])
    beliefs = {
        "belief": (before, ":"),
        "predicted after a move of 4": (predicted, "--"),
        "likelihood of the reading": (inlier.bayes.Gaussian([6.5], [[0.5]]), "-."),
        "updated": (kalman.update(predicted, [6.5]), "-"),
    }
    x = np.linspace(-1, 9.5, 500)
    for color, (name, (belief, dashes)) in zip(style.PALETTE, beliefs.items(), strict=False):
        ax.plot(x, norm.pdf(x, belief.mean[0], np.sqrt(belief.cov[0, 0])), dashes, color=color, label=name)
    ax.set(xlabel="position", ylabel="probability density", ylim=(0, None))
    style.legend(ax)
    return figure


if __name__ == "__main__":
    for draw in (first_fit, failures, losses, ransac, threshold, bayes):
        style.save(draw(np.random.default_rng(0)), FOLDER / f"{draw.__name__.replace('_', '-')}.png", "png")
