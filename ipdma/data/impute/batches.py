"""Rows of many studies in blocks of one length, so that one matrix product serves every study."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

ROWS_IN_CACHE = 8192


@dataclass(frozen=True)
class Batches:
    """Each block belongs to one study. Padding is row −1, which the design keeps at zero."""

    rows: np.ndarray
    """Blocks by positions."""
    study: np.ndarray
    """Each block's study."""
    counts: np.ndarray
    """Each study's rows."""

    @classmethod
    def of(cls, chosen: np.ndarray, study: np.ndarray, n_studies: int) -> "Batches":
        """The rows of a mask. `study` is sorted."""
        rows = np.flatnonzero(chosen)
        counts = np.diff(np.searchsorted(rows, np.searchsorted(study, np.arange(n_studies + 1))))
        length = int(np.clip(len(rows) / n_studies / 2, 8, 1024))
        blocks = np.maximum(-(-counts // length), 1)
        runs = np.column_stack([counts, blocks * length - counts]).ravel()
        padded = np.full(runs.sum(), -1)
        padded[np.repeat(np.tile([True, False], n_studies), runs)] = rows
        return cls(padded.reshape(-1, length), np.repeat(np.arange(n_studies), blocks), counts)

    def slabs(self, design: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """A few blocks at a time, as blocks by positions by columns."""
        step = ROWS_IN_CACHE // self.rows.shape[1]
        for start in range(0, len(self.rows), step):
            blocks = slice(start, start + step)
            yield blocks, design.take(self.rows[blocks], axis=0)

    def totals(self, by_slab: list[np.ndarray]) -> np.ndarray:
        """Per-block results, summed within each study."""
        first = np.searchsorted(self.study, np.arange(len(self.counts)))
        return np.add.reduceat(np.concatenate(by_slab), first)

    def predict(self, design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Each row times its study's coefficients, in row order."""
        parts = [x @ coefficients[self.study[blocks], :, None] for blocks, x in self.slabs(design)]
        return np.concatenate(parts)[..., 0][self.rows >= 0]


def in_parts(length: int) -> list[slice]:
    """So that temporary arrays stay in the processor's cache."""
    return [slice(start, min(start + ROWS_IN_CACHE, length)) for start in range(0, length, ROWS_IN_CACHE)]


def predict_all(design: np.ndarray, study: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Each row times its study's coefficients."""
    return np.concatenate(
        [
            np.einsum("rc,rc->r", design[part], coefficients.take(study[part], axis=0))
            for part in in_parts(len(study))
        ]
    )
