"""A sparse product on Dask workers, each of which takes some of the matrix's rows and compiles for its own hardware.

python examples/partitioned_product.py
"""

import itertools

import numpy as np
import scipy.sparse
from dask.distributed import Client, LocalCluster
from kgen.ops import csr_spmm


def row_parts(matrix, count):
    """Runs of rows with about equally many entries, each as the `(indptr, indices, data)` of a CSR matrix."""
    cuts = np.searchsorted(matrix.indptr, np.arange(1, count) * matrix.nnz // count)
    for start, stop in itertools.pairwise([0, *cuts, matrix.shape[0]]):
        first, end = matrix.indptr[start], matrix.indptr[stop]
        yield matrix.indptr[start : stop + 1] - first, matrix.indices[first:end], matrix.data[first:end]


def product(client, matrix, x, parts):
    shared = client.scatter(x, broadcast=True, hash=False)
    futures = [client.submit(csr_spmm, *part, shared) for part in row_parts(matrix, parts)]
    return np.concatenate(client.gather(futures))


def local_cluster():
    """Two processes on this machine, with one thread of kgen's each."""
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health check would take port 8787
        env={"KGEN_NUM_THREADS": "1"},
    )


def main(client):
    random = np.random.default_rng(0)
    matrix = scipy.sparse.random_array((2000, 1000), density=0.01, format="csr")
    x = random.normal(size=(1000, 8))
    print("agrees with SciPy:", np.allclose(product(client, matrix, x, parts=4), matrix @ x))

    matrix.indices[5] = 1000
    try:
        product(client, matrix, x, parts=4)
    except IndexError as error:
        print(f"a worker raised {type(error).__name__}: {error}")


if __name__ == "__main__":
    with local_cluster() as cluster, Client(cluster) as client:
        main(client)
