import random

import numpy as np
import pytest
from numpy.lib import format as npy
from scipy import sparse

from certlm.errors import InputError
from certlm.files.tables import read_array

MATRIX = np.array([[0.1, 0, 2], [0, -3, 0]])


@pytest.fixture
def npy_path(tmp_path):
    return tmp_path / "a.npy"


@pytest.fixture
def npz_path(tmp_path):
    return tmp_path / "a.npz"


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1"])
def test_npy_keeps_its_values_and_shape(npy_path, dtype):
    stored = np.asfortranarray(MATRIX.astype(dtype))
    np.save(npy_path, stored)
    assert read_array(npy_path).tolist() == stored.tolist()
    assert read_array(npy_path, 2).tolist() == stored[:, 2].tolist()
    with pytest.raises(InputError, match="no column 3"):
        read_array(npy_path, 3)


def test_large_integers_are_not_rounded(npy_path):
    np.save(npy_path, [2**53 + 1, -(2**63)])
    assert read_array(npy_path).tolist() == [2**53 + 1, -(2**63)]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([1, np.nan], r"\[1\] is nan"),
        ([complex(1, np.inf)], "finite"),
        ([None], "object"),
        (["1"], "text"),
        ([], "no numbers"),
    ],
)
def test_rejects_npy_without_finite_numbers(npy_path, array, message):
    np.save(npy_path, array)
    with pytest.raises(InputError, match=message):
        read_array(npy_path)


@pytest.mark.parametrize(("shape", "message"), [((10**6, 10**6), "limit"), ((10**7,), "truncated")])
def test_rejects_oversized_shape_before_allocation(npy_path, shape, message):
    with npy_path.open("wb") as stream:
        npy.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=message):
        read_array(npy_path)


@pytest.mark.parametrize("sparse_class", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_reads_every_sparse_format(npz_path, sparse_class, layout):
    sparse.save_npz(npz_path, sparse_class(MATRIX).asformat(layout))
    assert read_array(npz_path).toarray().tolist() == MATRIX.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [0, 7]}, "corrupt"),
        ({"indices": [0.5, 1]}, "integers"),
        ({"indices": [1, 1]}, "twice"),
        ({"indptr": [0, 9, 2]}, "does not describe"),
        ({"shape": [2, 10**12]}, "limit"),
        ({"data": [1, np.inf]}, "finite"),
        ({"data": [1, 2**53 + 1]}, "exactly"),
        ({"arr_0": [1]}, "not a sparse matrix"),
    ],
)
def test_rejects_invalid_sparse_matrices(npz_path, change, message):
    parts = {"format": "csr", "shape": [2, 2], "data": [1, 2], "indices": [0, 1], "indptr": [0, 2, 2]}
    np.savez(npz_path, **parts | change)
    with pytest.raises(InputError, match=message):
        read_array(npz_path)


def test_fuzzed_files_give_numbers_or_an_input_error(npy_path, npz_path):
    rng = random.Random(3)
    np.save(npy_path, MATRIX)
    sparse.save_npz(npz_path, sparse.csr_array(MATRIX))
    for path in (npy_path, npz_path):
        original_bytes, outcomes = path.read_bytes(), set()
        for _ in range(600):
            data = bytearray(original_bytes)
            data[rng.randrange(len(data))] = rng.randrange(256)
            path.write_bytes(data[: rng.choice([None, None, rng.randrange(len(data))])])
            try:
                outcomes.add(read_array(path).dtype.name)
            except InputError:
                outcomes.add("rejected")
        assert outcomes == {"float64", "rejected"}
