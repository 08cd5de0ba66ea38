"""A fit in words."""

from typing import Any

from inlier.fitting.result import Fit


def summarise(fit: Fit[Any]) -> str:
    lines = [f"{fit.model.name}: {fit.inlier_count} inliers of {len(fit.inliers)} rows, noise {fit.noise:.3g}"]
    rows = zip(fit.param_names, fit.params, fit.stderr, strict=True)
    lines += [f"  {name:<12} {value:.8g} ± {error:.2g}" for name, value, error in rows]
    return "\n".join(lines + [f"Warning: {warning}" for warning in fit.warnings])
