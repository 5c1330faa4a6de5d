"""Expected pulls from the laws of the arms' first passages.

With phi(s, x) = E s^(tau(x) - 1), an arm j with gap D_j has, R rounds after every arm's first pull,

    1 + [s^R]  s / (1 - s)^2  integral of  prod over i != j of phi(s, x + D_i)  d phi(s, x + D_j)

pulls in expectation. The coefficient of s^R is read by Abate and Whitt's Euler summation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from gregret_jax.exact.passage import DEGREE, PANEL_FIT, Passage, legendre

# In the Fourier inversion, rounds past the horizon alias into the result with the weight
# exp(-2 * _DAMPING).
_DAMPING = 8.0
_NODES = legendre(8)
# Limits for one cell of the quadrature: its width in panels, and the change in the logarithm and in
# the phase of the product.
_PANELS, _NATS, _RADIANS = 4.0, 6.0, 10.0
_NUMBERS_AT_ONCE = 2**20
# The error is taken as this multiple of the sum's last change. Where it converges most slowly, the
# true multiple is 3.
_UNSUMMED = 4


class Inversion:
    """The points s, and the weights that give a function's s^R coefficient from its values."""

    def __init__(self, rounds: int, terms: int, fineness: float) -> None:
        self.rounds, self.fineness, self.damping = rounds, fineness, _DAMPING + fineness
        #: Whether the sum has every term, and so has no truncation error.
        self.is_complete = 2 * terms >= rounds
        k = np.arange((rounds if self.is_complete else terms) + 1)
        self.logs = -(self.damping + 1j * np.pi * k) / rounds
        tapers = (
            [1 - 0.5 * (k == rounds)] * 2
            if self.is_complete
            else [_taper(k, x) for x in (terms, terms * 3 // 4)]
        )
        signs = (-1.0) ** k * (1 - 0.5 * (k == 0)) * math.exp(self.damping) / rounds
        #: `[terms, 2]`: weights for the result, and for a shorter sum that estimates its error.
        self.weights = (np.array(tapers) * signs * np.exp(self.logs) / np.expm1(self.logs) ** 2).T

    def ripple(self, spread: float) -> float:
        """Return the relative error that the omitted terms can hide in a sum that looks converged.

        With little noise, arms take turns, and their pulls oscillate too fast for the first
        terms.
        """
        terms = len(self.logs) - 1
        return 0.0 if self.is_complete else math.exp(-((2 * terms * spread) ** 2) / 2) / terms


def _taper(k: np.ndarray, terms: int) -> np.ndarray:
    """Return each term's weight in Euler summation, a binomial average of the last partial sums."""
    averaged = min(terms * 5 // 8, 8 + terms // 2)
    return np.where(
        k > terms, 0, special.bdtrc((k - terms + averaged - 1).clip(-1, averaged), averaged, 0.5)
    )


class Table:
    """The function phi(s, x) for one kind of arm, as a polynomial in x on each panel of levels."""

    def __init__(self, passage: Passage, sigma: float, offset: float, inversion: Inversion) -> None:
        logs, ends = inversion.logs, passage.counts[:, None]
        spans = np.diff(passage.counts, prepend=0)[:, None]
        # The logarithm of the mean of s^(n - 1) over a step's counts, in a form that is accurate
        # near s = 1.
        means = (
            logs * (ends - (spans + 1) / 2) + _log_sinhc(spans * logs / 2) - _log_sinhc(logs / 2)
        )
        means = np.where(means.real < -60, -np.inf, means)
        powers, rests = np.exp(means), -special.expm1(np.where(np.isinf(means), -60, means))
        phi, rest = (passage.expected(x.view(float)).view(complex) for x in (powers, rests))
        rest += passage.never[:, None]
        nodes = DEGREE * np.arange(len(passage.edges) - 1)[:, None] + np.arange(DEGREE + 1)
        # Take differences of phi or of 1 - phi, whichever is smaller, to keep their digits.
        values = np.where(phi[nodes[:, :1], :1].real < 0.5, phi[nodes], -rest[nodes])
        polynomials = PANEL_FIT @ (values - values[:, :1])
        polynomials[:, 0] = phi[nodes[:, 0]]
        self._polynomials = polynomials.reshape(-1, len(logs)).view(float)
        self.edges, self._levels = (offset + sigma * x for x in (passage.edges, passage.levels))
        self._widths, size = np.diff(self.edges), phi[:, 0].real + 1e-300
        shares = ((ends - 1) / inversion.rounds) ** np.array([1, 2])
        times, squares = passage.expected(powers[:, :1].real * shares).T / size
        panels, sds = (
            np.linspace(0, len(self._widths), len(size)),
            np.sqrt((squares - times**2).clip(0)),
        )
        self._outline = panels, np.log(size), times, sds

    def outline(self, levels: np.ndarray) -> np.ndarray:
        """Return four rough summaries at each level, by which to choose the quadrature's cells.

        They are the number of panels below the level, log phi at the real s, and the mean and sd
        of tau. The last two are fractions of R, under the law that is weighted by s^tau.
        """
        return np.array([np.interp(levels, self._levels, x) for x in self._outline])

    def __call__(self, levels: np.ndarray) -> np.ndarray:
        """Return phi and its slope in the level, as `[2, *levels, terms]`."""
        inside = levels.ravel().clip(self.edges[0], self.edges[-1])
        panels = np.searchsorted(self.edges[1:-1], inside)
        widths, entries = self._widths[panels], np.zeros((2, len(inside), DEGREE + 1))
        entries[0] = np.vander((inside - self.edges[panels]) / widths, DEGREE + 1, increasing=True)
        scales = ((inside == levels.ravel()) / widths)[:, None] * np.arange(1, DEGREE + 1)
        entries[1, :, 1:] = entries[0, :, :-1] * scales
        columns = np.tile((panels[:, None] * (DEGREE + 1) + np.arange(DEGREE + 1)).ravel(), 2)
        rows = np.arange(0, entries.size + 1, DEGREE + 1)
        basis = sparse.csr_array(
            (entries.ravel(), columns, rows), (len(rows) - 1, len(self._polynomials))
        )
        return (basis @ self._polynomials).view(complex).reshape(2, *levels.shape, -1)


def _log_sinhc(z: np.ndarray) -> np.ndarray:
    """Return log(sinh(z) / z), for z with a real part of at most 0."""
    series = z**2 / 6 - z**4 / 180
    return np.where(np.abs(z) < 1e-2, series, np.log(special.expm1(2 * z) / (2 * z)) - z)


class Group(NamedTuple):
    """Arms that differ only in their gaps. `sizes` counts the arms that have each of `gaps`."""

    table: Table
    gaps: np.ndarray
    sizes: np.ndarray


def pulls(groups: Sequence[Group], inversion: Inversion, with_slopes: bool = False) -> tuple:
    """Return an arm's expected pulls at each gap, their truncation error, and their slopes.

    The slopes are computed only `with_slopes`. Entry `[i, j]` is the derivative of the pulls of
    an arm at gap i with respect to the gap of one other arm at gap j.
    """
    sizes = np.concatenate([group.sizes for group in groups])
    edges, spread = _cells(groups, inversion)
    levels = (edges[:-1, None] + np.diff(edges)[:, None] * _NODES[0]).ravel()
    weights = (np.diff(edges)[:, None] * _NODES[1]).ravel()
    total = np.zeros((len(sizes), 2), complex)
    slopes = np.zeros((len(sizes), len(sizes)) if with_slopes else ())
    at_once = max(_NUMBERS_AT_ONCE // (len(sizes) * len(inversion.logs)), 1)
    for start in range(0, len(levels), at_once):
        part = slice(start, start + at_once)
        parts = [group.table(levels[part] + group.gaps[:, None]) for group in groups]
        phi, slope = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        product = weights[part, None] * phi[sizes == 1].prod(axis=0)
        for row in np.flatnonzero(sizes > 1):
            product *= _power(phi[row], sizes[row])
        # The tiny term avoids 0 / 0. Where a phi is 0 the whole product is too, so the ratio does
        # not matter.
        ratios = slope / (phi + 1e-150)
        terms = ratios * product
        total += terms.sum(axis=1) @ inversion.weights
        if with_slopes:
            flat = (terms * inversion.weights[:, 0]).conj().reshape(len(sizes), -1).view(float)
            slopes += flat @ ratios.reshape(len(sizes), -1).view(float).T
    # Aliasing is worst for the most pulled arms, so take their pulls as the horizon less all the
    # others'.
    most, whole = (sizes * total[:, 0]).argmax(), inversion.rounds
    total[most] = 0
    total[most] = (whole - sizes @ total) / sizes[most]
    mean = 1 + total[:, 0].real.clip(0)
    # The real parts of the two sums can agree by luck, as they do near a kink in the pulls. The
    # imaginary parts then differ, so take the modulus.
    unsummed = _UNSUMMED * np.abs(total[:, 0] - total[:, 1])
    return mean, unsummed + inversion.ripple(spread) * mean, slopes


def _power(base: np.ndarray, exponent: int) -> np.ndarray:
    """Return base ** exponent by repeated squaring, which is much faster than NumPy's power."""
    if exponent == 1:
        return base
    half = _power(base * base, exponent // 2)
    return half * base if exponent % 2 else half


def _cells(groups: Sequence[Group], inversion: Inversion) -> tuple[np.ndarray, float]:
    """Return the edges of the cells within which the integrand is close to a polynomial.

    Also return the spread of the round in which a given late pull is made, as a fraction of R.
    """
    sizes = np.concatenate([group.sizes for group in groups])
    low = max(group.table.edges[0] - group.gaps.min() for group in groups)
    high = max(group.table.edges[-1] - group.gaps.min() for group in groups)
    first = groups[0].table.edges[:: round(_PANELS) - 1] - groups[0].gaps.min()
    edges = np.concatenate([[low], first[(first > low) & (first < high)], [high]])
    # Below this logarithm, the product adds less than a millionth of a pull.
    floor = -(inversion.damping + math.log(inversion.rounds) + 14)
    while True:
        outlines = [group.table.outline(edges + group.gaps[:, None]) for group in groups]
        panels, logs, times, sds = np.concatenate(outlines, axis=1)
        log_product, time = np.maximum(sizes @ logs, floor), sizes @ times
        phases = np.minimum(sizes @ np.abs(np.diff(times)), 3) * (
            np.minimum(time[:-1], time[1:]) < 2.5
        )
        loads = np.maximum(np.diff(panels).max(axis=0) / _PANELS, np.diff(log_product) / _NATS)
        loads = np.maximum(loads, phases * np.pi * len(inversion.logs) / _RADIANS)
        start = max(np.searchsorted(np.maximum.accumulate(log_product), floor, "right") - 1, 0)
        edges, loads = edges[start:], loads[start:] * inversion.fineness**0.5
        is_wide = np.diff(edges) > 1e-13 * np.abs(edges[1:])
        parts = np.where(is_wide, np.ceil(loads.clip(1, 6)), 1).astype(int)
        if (parts == 1).all():
            # With one group of equal arms their standard deviations add up. With several groups,
            # their variances do.
            spread = sizes @ sds if len(groups) == 1 else np.sqrt(sizes @ sds**2)
            spread = np.maximum(spread, 1 - time)[start:]
            return edges, np.interp(-inversion.damping, log_product[start:], spread).item()
        edges = np.interp(np.arange(parts.sum() + 1), np.append(0, parts.cumsum()), edges)
