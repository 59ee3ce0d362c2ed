"""Binary formats, `label:score` text, and every pairing of formats."""

import gzip
import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import fastmetrics as fm
from tests.cli.conftest import save

RANDOM = np.random.default_rng(0)
TRUTH = (RANDOM.random((40, 6)) < 0.3).astype(np.uint8)
SCORES = np.round(RANDOM.random((40, 6)) * 0.99 + 0.01, 2) * (RANDOM.random((40, 6)) < 0.8)
TRUTH[[0, 17, -1]] = SCORES[[3, 20]] = 0
METRICS = ["f1_macro", "roc_auc", "brier", "f1_samples"]
FLAGS = "--metrics", ",".join(METRICS)
RIGHT = pytest.approx(fm.evaluate(TRUTH, SCORES, METRICS).to_dict(), abs=1e-12)


def written(write, *arguments, **keywords):
    write(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


def pairs(matrix, header=""):
    rows = (" ".join(f"{label}:{row[label]}" for label in np.flatnonzero(row)) for row in matrix)
    return header.format(*matrix.shape) + "".join(row + "\n" for row in rows)


def frame(matrix):
    return pd.DataFrame(matrix, columns=list("abcdef"))


FORMATS = {
    "npy": lambda m: written(np.save, m),
    "npy.gz": lambda m: gzip.compress(written(np.save, np.asfortranarray(m, ">f8"))),
    "csr.npz": lambda m: written(scipy.sparse.save_npz, scipy.sparse.csr_array(m)),
    "csc.npz": lambda m: written(scipy.sparse.save_npz, scipy.sparse.csc_matrix(m), False),
    "coo.npz": lambda m: written(scipy.sparse.save_npz, scipy.sparse.coo_array(m)),
    "npz": lambda m: written(np.savez_compressed, m),
    "fortran.npz": lambda m: written(np.savez, np.asfortranarray(m)),
    "parquet": lambda m: written(frame(m).iloc[:, ::-1].iloc[:, ::-1].to_parquet, row_group_size=7),
    "index.parquet": lambda m: written(frame(m).set_axis([f"r{n}" for n in range(40)]).to_parquet),
    "vectors.parquet": lambda m: written(pd.DataFrame({"y": list(m)}).to_parquet),
    "csv": lambda m: frame(m).to_csv(),
    "txt": pairs,
    "sized.txt": lambda m: pairs(m, "{} {}\n") + "\n\n",
    "hash.txt": lambda m: pairs(m, "# {} {}\n").replace("\n", " \r\n"),
    "comma.txt.gz": lambda m: gzip.compress(pairs(m, "# {}, {}\n").encode()),
}


@pytest.mark.usefixtures("any_parser")
@pytest.mark.parametrize("truth_format", FORMATS)
def test_every_pair_of_formats(score, truth_format):
    truth = save(f"t.{truth_format}", FORMATS[truth_format](TRUTH))
    for score_format, write in FORMATS.items():
        result = score(truth, save(f"s.{score_format}", write(SCORES)), *FLAGS, "--num-classes=6")
        assert result.metrics == RIGHT, score_format


def test_the_width_of_pairs_without_a_header(score):
    assert score(pairs(TRUTH), SCORES, *FLAGS).metrics == RIGHT
    result = score("0:1\n3:1\n", "0:0.9 5:0.1\n3:0.8\n")
    assert (result.json["labels"], "Taking 6" in result.error) == (6, True)
    assert score("0,2\n3\n", "0:0.9 2:0.7\n3:0.8\n").metrics["accuracy"] == 1


def test_parquet_keeps_its_types(score):
    scores = save("s.parquet", written(pd.DataFrame({"p": np.float32([0.7, 0.9])}).to_parquet))
    truth = save("t.parquet", written(pd.DataFrame({"y": [True, True]}).to_parquet))
    assert score(truth, scores, "--threshold=0.7").metrics["recall"] == 1


def test_parquet_with_keys_and_labels(score):
    lists = [[name for name, true in zip("abcdef", row, strict=True) if true] for row in TRUTH]
    truth = save("t.parquet", written(pd.DataFrame({"id": range(40), "y": lists}).to_parquet))
    scores = frame(SCORES).assign(id=range(40)).sample(frac=1, random_state=0)
    for name, content in ("s.parquet", written(scores.to_parquet)), ("s.csv", scores.to_csv()):
        assert score(truth, save(name, content), "--id=id", *FLAGS).metrics == RIGHT


def test_arrays_of_an_archive(command):
    np.savez("both.npz", y=TRUTH, s=SCORES)
    assert command("score", "both.npz:y", "both.npz:s", "--json", *FLAGS).metrics == RIGHT
    command("score", "both.npz", "both.npz:s").refused("'y', 's'", "both.npz:NAME")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe(score):
    outlet, inlet = os.pipe()
    os.write(inlet, frame(SCORES).to_csv().encode())
    os.close(inlet)
    assert score(TRUTH, Path(f"/dev/fd/{outlet}"), *FLAGS).metrics == RIGHT
    os.close(outlet)


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return written(np.lib.format.write_array_header_1_0, header) + bytes(64)


def archive(**members):
    def write(file):
        with zipfile.ZipFile(file, "w") as zipped:
            for name, member in members.items():
                data = member if isinstance(member, bytes) else written(np.save, member)
                zipped.writestr(f"{name}.npy", data)

    return written(write)


CSR = {"format": np.array(b"csr"), "shape": [40, 6], "indptr": range(41)}
CSR |= {"indices": [0] * 40, "data": [0.5] * 40}


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("s.npy", FORMATS["npy"](SCORES)[:-8], "cut short"),
        ("s.npy", b"", "cut short"),
        ("s.npy", claiming((10**12, 10**6)), "cut short"),
        ("s.npy", claiming((2**62, 4)), "cut short"),
        ("s.npy.gz", gzip.compress(claiming((10**12, 10**6))), "claims the shape"),
        ("s.npy", written(np.save, np.array([Trap()])), "plain numbers"),
        ("s.npz", written(np.savez, np.array([Trap()])), "pickled"),
        ("s.npy", written(np.save, SCORES.reshape(40, 2, 3)), "shape (40, 2, 3)"),
        ("s.npz", FORMATS["csr.npz"](SCORES)[:-30], "cut short"),
        ("s.npz", archive(**CSR | {"data": claiming((10**15,))}), "claims the shape"),
        ("s.npz", archive(**CSR | {"shape": [10**15, 6]}), "do not form"),
        ("s.npz", archive(**CSR | {"shape": [40, 10**15]}), "above the limit"),
        ("s.npz", archive(**CSR | {"format": np.array(b"coo"), "shape": [10**15, 6]}), "limit"),
        ("s.npz", archive(**CSR | {"indices": [0] * 39 + [6]}), "index 6 at row 39"),
        ("s.parquet", FORMATS["parquet"](SCORES)[:-30], "cut short"),
        ("s.parquet", written(frame(SCORES).astype(str).replace("0.0", "x").to_parquet), "'x' at"),
        ("s.txt", pairs(SCORES, "{} 999999999999\n"), "above the limit"),
        ("s.txt", pairs(SCORES, "999999999999 {}\n"), "claims 999,999,999,999 rows"),
        ("s.txt", pairs(SCORES, "{} {}\n").replace("5:", "6:"), "there are 6 labels"),
        ("s.txt", pairs(SCORES, "{} {}\n")[:400], "cut short"),
        ("s.txt", pairs(SCORES) + "2:", "s.txt"),
        (
            "s.txt",
            pairs(SCORES).replace("\n\n", "\n1:0.5 2\n", 1),
            "'2' as pair 2 of row 3 (line 4)",
        ),
        ("s.txt", pairs(SCORES).replace("\n\n", "\n-1:0.5\n", 1), "'-1:0.5'"),
        ("s.txt", pairs(SCORES).replace("\n\n", "\n1:nan\n", 1), "NaN at row 3, column 1 (line 4)"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_files(score, name, content, words):
    score(TRUTH, save(name, content)).refused(name, words)
    assert not Path("unpickled").exists()
