"""NumPy references for validate.kg."""

import numpy as np


def _verdict(status, position):
    return np.asarray(status, np.int64), np.asarray(position, np.int64)


def check_csr(indptr, indices, data, cols, base=0, storage="sorted", fill="general"):
    offsets = indptr.astype(object) - int(indptr[0])  # Python's integers, which junk can't overflow
    bad = (offsets > len(data)) | (np.diff(offsets, prepend=0) < 0)
    bad[-1] |= offsets[-1] != len(data)
    if bad.any():
        return _verdict(3, bad.argmax())
    rows = len(indptr) - 1
    row = np.repeat(np.arange(rows) + base, np.diff(offsets).astype(np.int64))
    return check_coo(row, indices, data, rows, cols, base, storage, fill)


def check_coo(row, col, data, rows, cols, base=0, storage="sorted", fill="general"):
    row, col, data = row.astype(np.int64), col.astype(np.int64), data.astype(np.float64)
    repeated = np.ones(len(data), bool)
    repeated[np.unique(np.stack([row, col], axis=1), axis=0, return_index=True)[1]] = False
    descends = np.zeros(len(data), bool)
    descends[1:] = (row[1:] < row[:-1]) | ((row[1:] == row[:-1]) & (col[1:] < col[:-1]))
    faults = {
        1: np.isinf(data),
        2: np.isnan(data),
        4: (row < base) | (row >= rows + base) | (col < base) | (col >= cols + base),
        5: repeated,
        6: descends & (storage == "sorted"),
        7: ((col > row) & (fill == "lower")) | ((col < row) & (fill == "upper")),
    }
    statuses = np.select(list(faults.values()), list(faults))
    faulty = np.flatnonzero(statuses)
    return _verdict(statuses[faulty[0]], faulty[0]) if len(faulty) else _verdict(0, -1)
