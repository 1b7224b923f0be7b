"""Normal and Student-t log densities, column by column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaln

from bayesnb.inputs.table import Table
from bayesnb.kernels import numba_loops_for, readonly

MAX_Z = 1e100  # standardised distances stop here, so that sums of squares stay finite


@dataclass(frozen=True, eq=False)
class UnivariateDensity:
    """`offset - z**2`, or `offset - power * log1p(z**2)`, with `z = rate * (x - location)`.

    The fields have shape (classes, columns), or anything else that broadcasts in `logpdf`.
    """

    location: np.ndarray
    rate: np.ndarray
    offset: np.ndarray
    power: np.ndarray | None = None

    @classmethod
    def normal(cls, mu: np.ndarray, sigma: np.ndarray) -> Self:
        return cls(mu, np.sqrt(0.5) / sigma, -np.log(np.sqrt(2 * np.pi) * sigma))

    @classmethod
    def student(cls, mu: np.ndarray, sigma: np.ndarray, nu: np.ndarray) -> Self:
        rate = 1 / (np.sqrt(nu) * sigma)
        return cls(mu, rate, np.log(rate) - betaln(0.5, nu / 2), (nu + 1) / 2)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        """The log density, zero where `x` is missing."""
        with np.errstate(over="ignore"):
            z = x - self.location
            z *= self.rate
            z *= z
        np.minimum(z, MAX_Z**2, out=z)
        if self.power is not None:
            np.log1p(z, out=z)
            z *= self.power
        np.subtract(self.offset, z, out=z)
        np.copyto(z, 0, where=np.isnan(x))
        return z

    def evidence(self, data: np.ndarray) -> np.ndarray:
        fields = list(vars(self).values())
        by_class = self.power is not None and all(np.ndim(each) == 2 for each in fields)
        if by_class and (loops := numba_loops_for(data.size, "normal")):
            fields = [np.array(each, float, order="C") for each in np.broadcast_arrays(*fields)]
            out = np.empty((len(data), *fields[0].shape))
            loops.student_cells(readonly(np.ascontiguousarray(data, float)), *fields, out)
            return out.swapaxes(1, 2)
        return self.logpdf(data[:, None]).swapaxes(1, 2)

    def only(self, used: np.ndarray) -> Self:
        """The same, but flat at zero in the columns that are not `used`."""
        power = None if self.power is None else np.ascontiguousarray(self.power)
        return type(self)(
            np.where(used, self.location, 0.0), self.rate * used, self.offset * used, power
        )

    def logpdf_sum(self, cells: Table) -> np.ndarray:
        """The evidence summed over columns, of shape (rows, classes)."""
        classes, width = self.location.shape
        if loops := numba_loops_for(len(cells) * width, "normal"):
            x = readonly(cells.numbers())
            out = np.empty((classes, len(cells)))
            loops.total_density(x, self.location, self.rate, self.offset, self.power, out)
            if out.min(initial=0) > -(MAX_Z**2):
                return out.T
        # NumPy is fastest with the longer axis last: columns, or classes when they are draws.
        density = self
        x = cells.floats()[:, None]
        axis = 2
        if classes > width:
            turned = {k: v.T.copy() for k, v in vars(self).items() if v is not None}
            density = type(self)(**turned)
            x = x.swapaxes(1, 2)
            axis = 1
        step = max(1, 2**16 // self.location.size)
        if len(x) <= step:
            return density.logpdf(x).sum(axis)
        return np.concatenate(
            [density.logpdf(x[i : i + step]).sum(axis) for i in range(0, len(x), step)]
        )
