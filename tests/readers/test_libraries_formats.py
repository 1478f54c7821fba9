"""Sparse matrices, AnnData and word vectors, as their own libraries write them."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from matrices import read_matrix
from scipy import sparse
from scipy.io import savemat
from table_files import IDS, ORDER, WORDS, A, B

import repdiff
from repdiff import InputError
from repdiff.readers import file_errors
from repdiff.readers.opening import open_input

THIN = np.maximum(A, 0)
B_BY_ID = pd.DataFrame(B, index=IDS).iloc[ORDER]


def assert_matched(given, values):
    assert repdiff.compare(B_BY_ID, given) == pytest.approx(repdiff.compare(B, values), rel=1e-9)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok"])
def test_a_sparse_matrix_has_the_rows_of_its_dense_copy(form, tmp_path):
    given = [matrix := sparse.csr_matrix(THIN).asformat(form)]
    if form not in ("lil", "dok"):
        sparse.save_npz(tmp_path / "a.npz", matrix)
        savemat(tmp_path / "a.mat", {"x": matrix})
        given += [tmp_path / "a.npz", tmp_path / "a.mat"]
    for each in given:
        np.testing.assert_array_equal(read_matrix(each, "a"), THIN)
        np.testing.assert_array_equal(open_input(each, "a", "features").values[ORDER], THIN[ORDER])


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_tensor_has_the_rows_of_its_dense_copy():
    tensor = torch.tensor(THIN)
    for each in (tensor.to_sparse_csr(), tensor.to_sparse(1), tensor.half().to_sparse()):
        np.testing.assert_array_equal(read_matrix(each, "a"), each.to_dense())


def test_a_sparse_matrix_is_never_dense_as_a_whole():
    matrix = sparse.eye_array(100_000, 1000, format="csr")
    tracemalloc.start()
    rows = open_input(matrix, "a", "features").values[:100]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(rows, matrix[:100].toarray())
    assert peak < 8e6


def test_a_sparse_file_with_an_index_out_of_range_is_refused(tmp_path):
    matrix = sparse.csr_array(THIN)
    matrix.indices[5] = 99
    sparse.save_npz(tmp_path / "a.npz", matrix)
    with pytest.raises(InputError, match="damaged sparse matrix"):
        open_input(tmp_path / "a.npz", "a", "features")


def cells(ids=IDS):
    import anndata

    about = pd.DataFrame({"kind": pd.Categorical(WORDS), "size": B[:, 0]}, ids)
    frame = pd.DataFrame(A, ids).add_prefix("c")
    return anndata.AnnData(
        sparse.csr_matrix(THIN),
        about,
        obsm={"X_pca": A, "frame": frame},
        layers={"counts": sparse.csc_matrix(THIN)},
    )


@pytest.fixture(params=["h5ad", "zarr"])
def saved_cells(request, tmp_path):
    def save(ids=IDS):
        # anndata 0.12 cannot write the strings of pandas 3.
        with (
            warnings.catch_warnings(action="ignore"),
            pd.option_context("future.infer_string", False),
        ):
            getattr(cells(ids), f"write_{request.param}")(tmp_path / f"cells.{request.param}")
        return tmp_path / f"cells.{request.param}"

    return save


def test_anndata_gives_its_matrices_and_columns_by_the_cells_names(saved_cells):
    path = saved_cells()
    for key, values in (("X", THIN), ("layers/counts", THIN), ("obsm/X_pca", A), ("obsm/frame", A)):
        assert_matched(f"{path}:{key}", values)
    labels = open_input(f"{path}:obs/kind", "y", "labels")
    assert (labels.values.tolist(), labels.ids.tolist()) == (WORDS.tolist(), IDS)
    assert open_input(f"{path}:obs", "z", "factors").columns == ("kind", "size")
    with pytest.raises(InputError, match=r"4 arrays \(X, layers/counts, obsm/"):
        open_input(path, "a", "features")


def test_cells_that_are_only_numbered_have_no_ids(saved_cells):
    path = saved_cells(list(map(str, range(len(A)))))
    assert open_input(f"{path}:X", "a", "features").ids is None


def test_anndata_without_its_library(saved_cells, monkeypatch):
    path = saved_cells()
    monkeypatch.setattr(file_errors, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="install anndata"):
        open_input(f"{path}:obsm/X_pca", "a", "features")


ODD_WORDS = ["the", ",", '"', "nan", "2", "null", "#", "a\xa0b", *IDS[8:-1], "mean"]


def printed(words=ODD_WORDS, end=""):
    rows = zip(words, A.tolist(), strict=True)
    return "".join(f"{word} {' '.join(map(str, row))}{end}\n" for word, row in rows)


@pytest.mark.parametrize(
    ("name", "top", "end"),
    [("glove.txt", "", ""), ("a.txt", "300 3\n", ""), ("a.vec", "300 3\n", " ")],
)
def test_any_word_is_an_id(name, top, end, tmp_path):
    words = [*ODD_WORDS[:50], ". . .", *ODD_WORDS[51:]]
    (tmp_path / name).write_text(top + printed(words, end), "utf-8")
    source = open_input(tmp_path / name, "a", "features")
    assert source.ids.tolist() == words
    np.testing.assert_array_equal(source.values, A)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("301 3\n" + printed(), "300 words, and its first line says 301"),
        ("299 3\n" + printed(), "300 words, and its first line says 299"),
        (printed() + "end 0.5 0.5", "line 301, has 3 cell"),
        (printed() + "end 0.5 0.5 0.5 0.5", "line 301, has 5 cell"),
        (printed() + "end 0.5 x 0.5", "line 301, holds no list of numbers"),
        (printed() + "the 0.5 0.5 0.5", "repeats the sample id 'the'"),
    ],
    ids=range(6),
)
def test_faulty_word_vectors_are_refused(text, message, tmp_path):
    (tmp_path / "a.txt").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        open_input(tmp_path / "a.txt", "a", "features")


def test_what_gensim_saves_is_matched_by_word(tmp_path):
    from gensim.models import KeyedVectors

    vectors = KeyedVectors(3)
    vectors.add_vectors(IDS, A)
    for name, binary in (("a.bin", True), ("a.txt", False), ("text.bin", False)):
        vectors.save_word2vec_format(str(tmp_path / name), binary=binary)
    assert_matched(tmp_path / "a.bin", vectors.vectors)
    assert repdiff.compare(tmp_path / "a.bin", tmp_path / "a.txt")["cka"] == pytest.approx(1)
    torch.save(torch.tensor(A), tmp_path / "torch.bin")
    (tmp_path / "cut.bin").write_bytes((tmp_path / "a.bin").read_bytes()[:-9])
    for name, message in (("text", "does not hold"), ("torch", r"\.pt"), ("cut", "truncated")):
        with pytest.raises(InputError, match=message):
            open_input(tmp_path / f"{name}.bin", "a", "features")


@pytest.mark.parametrize(("name", "extra"), [("a.xlsx", "excel"), ("a.bin", "word2vec")])
def test_a_missing_library_is_named_with_its_extra(name, extra, tmp_path, monkeypatch):
    monkeypatch.setattr(file_errors, "find_spec", lambda name: None)
    (tmp_path / name).write_text("1 3\n")
    with pytest.raises(InputError, match=f"its extra `{extra}`"):
        open_input(tmp_path / name, "a", "features")
