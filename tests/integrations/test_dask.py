"""Ops on a real cluster of processes."""

import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse

import kgen
from kgen import ops
from tests.support.probes import probes

distributed = pytest.importorskip("distributed")
example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / "partitioned_product.py")))
PAIR = np.ones(2)


@pytest.fixture(scope="module")
def client():
    with example.local_cluster() as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_the_example(client, capsys):
    example.main(client)
    output = capsys.readouterr().out
    assert "agrees with SciPy: True" in output
    assert "a worker raised BoundsError: csr_spmm: indices[5] = 1000 is outside 0..1000" in output


def test_more_parts_than_rows(client):
    matrix = scipy.sparse.csr_array([[0.0, 0.0], [1.0, 2.0], [0.0, 0.0]])
    assert example.product(client, matrix, np.eye(2), parts=5).tolist() == matrix.toarray().tolist()


def test_a_compiled_op_runs_in_every_worker(client):
    processes = client.run(os.getpid)
    assert len({os.getpid(), *processes.values()}) == 3
    for worker in processes:
        future = client.submit(probes().pairs, PAIR, PAIR, n=3, workers=[worker], pure=False)
        results = future.result()
        assert (results.out.tolist(), results.rest) == ([2, 2], 2)
        for passed in (future, results):
            assert client.submit(lambda results: results.rest, passed).result() == 2


def test_an_op_in_a_dask_array(client):
    import dask.array

    filled = probes().filled
    blocks = dask.array.zeros(6, chunks=2).map_blocks(lambda block: filled(block, 7), dtype=float)
    assert client.compute(blocks).result().tolist() == [7] * 6


@pytest.mark.parametrize(
    "call",
    [
        lambda: (ops.gather, PAIR, [0, 2]),
        lambda: (probes().pairs, PAIR, PAIR[:1], 3),
        lambda: (kgen.indexing.index, PAIR, [[-3]]),
    ],
    ids=["library", "compiled", "indexing"],
)
def test_a_bad_index_comes_back_as_the_same_error(client, call):
    op, *arguments = call()
    with pytest.raises(kgen.BoundsError) as here:
        op(*arguments)
    with pytest.raises(kgen.BoundsError) as there:
        client.submit(op, *arguments).result()
    assert (str(there.value), vars(there.value)) == (str(here.value), vars(here.value))
