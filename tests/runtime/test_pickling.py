import copy
import inspect
import pickle
import pydoc
import subprocess
import sys

import numpy as np
import pytest

import kgen
from kgen import indexing, ops
from kgen.runtime import portable
from tests.support.probes import probes

PAIR = np.ones(2)


def sent(value):
    return pickle.loads(pickle.dumps(value))


def test_library_ops_pickle_by_name():
    functions = [getattr(module, name) for module in (ops, indexing) for name in module.__all__]
    assert sent(functions) == functions
    results = ops.sparse_fill_empty_rows_grad([1], PAIR)
    assert type(sent(results)) is type(results)


def test_a_compiled_op_is_loaded_once_however_often_it_is_sent():
    pairs = sent(probes().pairs)
    assert pairs(PAIR, PAIR, n=3).out.tolist() == [2, 2]
    assert pairs is sent(probes()).pairs is sent(pairs) is copy.deepcopy(pairs)


def test_a_compiled_ops_results_pickle():
    results = sent(sent(probes().pairs(PAIR, PAIR, 3)))
    assert repr(results) == "Results(out=array([2., 2.]), rest=array(2))"


def test_a_compiled_op_looks_like_a_function():
    assert list(inspect.signature(probes().grid).parameters) == ["rows", "cols"]
    assert "grid(rows: " in pydoc.render_doc(probes().grid, renderer=pydoc.plaintext)


def test_another_process_needs_neither_the_spec_nor_the_compiler():
    script = """if True:
        import pickle, sys
        pairs = pickle.load(sys.stdin.buffer)
        try:
            pairs([1.0], [1.0], 3)
        except Exception as error:
            pickle.dump((pairs([1.0, 2.0], [1.0, 2.0], 3), error, set(sys.modules)), sys.stdout.buffer)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(probes().pairs), stdout=subprocess.PIPE, check=True
    )
    results, error, modules = pickle.loads(done.stdout)
    assert (results.out.tolist(), results.rest) == ([2, 4], 2)
    assert isinstance(error, kgen.InvariantError) and "x must hold pairs" in str(error)
    assert not modules & {"z3", "lark", "jinja2", "torch"}


def test_an_op_from_another_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(portable, "INTERFACE", -1)
        data = pickle.dumps(probes().grid)
    with pytest.raises(ImportError, match="grid was pickled by another version of kgen"):
        pickle.loads(data)


@pytest.mark.parametrize("indices", [[[2]], [[0.5]]])
def test_indexings_errors_pickle(indices):
    with pytest.raises(IndexError) as caught:
        indexing.index(PAIR, indices)
    error = sent(caught.value)
    assert (type(error), str(error), vars(error)) == (caught.type, str(caught.value), vars(caught.value))
