"""Readers for NIST's Statistical Reference Datasets."""

import re
from typing import NamedTuple

import numpy as np
from numpy import exp

LINEAR = {
    "Norris": ("linear", {}),
    "Pontius": ("polynomial", {"degree": 2}),
    "NoInt1": ("linear", {"intercept": False}),
    "NoInt2": ("linear", {"intercept": False}),
    "Filip": ("polynomial", {"degree": 10}),
    "Longley": ("linear", {}),
    **{f"Wampler{number}": ("polynomial", {"degree": 5}) for number in range(1, 6)},
}


def gauss(x, a, b, c, d, e, f, g, h):
    return a * exp(-b * x) + c * exp(-((x - d) ** 2) / e**2) + f * exp(-((x - g) ** 2) / h**2)


def lanczos(x, a, b, c, d, e, f):
    return a * exp(-b * x) + c * exp(-d * x) + e * exp(-f * x)


def cubic_ratio(x, a, b, c, d, e, f, g):
    return (a + b * x + c * x**2 + d * x**3) / (1 + e * x + f * x**2 + g * x**3)


NONLINEAR = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "BoxBOD": lambda x, a, b: a * (1 - exp(-b * x)),
    "Chwirut2": lambda x, a, b, c: exp(-a * x) / (b + c * x),
    "DanWood": lambda x, a, b: a * x**b,
    "Gauss1": gauss,
    "Gauss3": gauss,
    "Hahn1": cubic_ratio,
    "Lanczos1": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH17": lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e),
    "Misra1a": lambda x, a, b: a * (1 - exp(-b * x)),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Nelson": lambda x, a, b, c: a - b * x[:, 0] * exp(-c * x[:, 1]),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Thurber": cubic_ratio,
}


class Certified(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    params: np.ndarray
    stderr: np.ndarray
    starts: np.ndarray
    noise: float


def read(path):
    lines = path.read_text().splitlines()
    header, table = "\n".join(lines[:60]), np.loadtxt(lines[60:])
    rows = np.loadtxt(re.findall(r"^\s*[Bb]\d+ +=?((?: +[-\d.][-+\d.Ee]*){2,4}) *$", header, re.MULTILINE), ndmin=2)
    noise = float(re.search(r"Standard Deviation:? +([\d.][-+\d.Ee]*)", header)[1])
    x, y = table[:, 1] if table.shape[1] == 2 else table[:, 1:], table[:, 0]
    return Certified(x, np.log(y) if path.stem == "Nelson" else y, rows[:, -2], rows[:, -1], rows[:, :-2].T, noise)


def digits(values, certified):
    """The least number of correct digits, up to 15."""
    errors = np.abs(values - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(-np.log10(max(np.max(errors), 1e-15)))
