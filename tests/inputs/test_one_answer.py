"""The same awkward data gives one answer in every container and file format."""

import dask
import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import fastmetrics as fm
from tests import naive
from tests.cli.conftest import command  # noqa: F401

NAMES = ["f1_macro", "accuracy", "roc_auc"]
RANDOM = np.random.default_rng(0)
KEYS = pd.Index([3, 9, 40, 41, 57, 60, 72, 88])
TRUTH = pd.DataFrame(RANDOM.integers(0, 2, (8, 3)), KEYS, list("abc")).astype("Int8")
SCORES = pd.DataFrame(RANDOM.random((8, 3)), KEYS, list("abc")).astype("Float32")
TRUTH.iloc[6, 1] = SCORES.iloc[7, 2] = SCORES.iloc[0, 0] = None
IDS = pd.DataFrame({"y": [0, 1, 2, 2, None, 0, 1, 1]}, KEYS, dtype="Int64")


def right(truth, task):
    sides = [side.to_numpy(float, na_value=np.nan) for side in (truth, SCORES)]
    return pytest.approx({name: naive.metric(name, *sides, task=task) for name in NAMES})


def in_chunks(frame):
    table = pa.table(frame)
    return pa.concat_tables([table[:5], table[5:]])


def as_dictionaries(frame):
    table = in_chunks(frame)
    columns = [column.dictionary_encode() for column in table.columns]
    return pa.table(columns, table.schema.names).replace_schema_metadata(table.schema.metadata)


def from_parquet(frame):
    dd.from_pandas(frame, 3, sort=False).to_parquet(
        folder := f"{''.join(frame)}{len(frame.dropna())}"
    )
    return dd.read_parquet(folder)[list(frame)]


INDEXED = {
    "pandas": lambda frame: frame,
    "pandas, named index": lambda frame: frame.rename_axis("patient"),
    "pandas, Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas, categories": lambda frame: frame.astype("category"),
    "pandas, index as a column": lambda frame: frame.reset_index(names="Unnamed: 0"),
    "Arrow": pa.table,
    "Arrow, named index": lambda frame: pa.table(frame.rename_axis("patient")),
    "Arrow batch": pa.RecordBatch.from_pandas,
    "Arrow, chunks": in_chunks,
    "Arrow, dictionaries": as_dictionaries,
    "Polars from Arrow": lambda frame: pl.from_arrow(pa.table(frame)),
    "Dask": lambda frame: dd.from_pandas(frame, 3, sort=False),
    "Dask from Parquet": from_parquet,
}
CONTAINERS = INDEXED | {
    "Polars": pl.from_pandas,
    "Polars struct": lambda frame: pl.from_pandas(frame).to_struct(),
    "Arrow struct": lambda frame: pa.table(frame.reset_index(drop=True)).to_struct_array(),
}
FILES = {
    "csv": lambda frame, path: frame.to_csv(path),
    "named.csv": lambda frame, path: frame.to_csv(path, index_label="id"),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", na_rep="NA"),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=3),
    "named.parquet": lambda frame, path: frame.rename_axis("id").to_parquet(path),
    "patient.parquet": lambda frame, path: frame.rename_axis("patient").to_parquet(path),
    "dictionaries.parquet": lambda frame, path: pq.write_table(as_dictionaries(frame), path),
    "dask.parquet": lambda frame, path: frame.rename_axis("__null_dask_index__").to_parquet(path),
}
PROBLEMS = {
    "multilabel": (TRUTH, SCORES[list("cab")]),
    "multiclass": (IDS, SCORES.set_axis(["p0", "p1", "p2"], axis=1)[["p2", "p0", "p1"]]),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("task", PROBLEMS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, task):
    (truth, scores), wrap = PROBLEMS[task], CONTAINERS[container]
    for sides in (wrap(truth), scores), (truth, wrap(scores)), (wrap(truth), wrap(scores)):
        assert fm.evaluate(*sides, NAMES, nan_policy="omit").to_dict() == right(truth, task)
    if container in INDEXED:
        with pytest.raises(ValueError, match="same keys in another order"):
            fm.evaluate(truth, wrap(scores.iloc[[1, 0, *range(2, 8)]]), nan_policy="omit")


@pytest.mark.parametrize("task", PROBLEMS)
@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize("index", [KEYS, pd.RangeIndex(8), pd.RangeIndex(20, 4, -2)], ids=str)
def test_files(command, form, task, index):  # noqa: F811
    truth, scores = (side.set_axis(index) for side in PROBLEMS[task])
    words = (
        "score",
        f"t.{form}",
        f"s.{form}",
        "--json",
        "--nan-policy=omit",
        "--metrics",
        ",".join(NAMES),
    )
    FILES[form](truth, words[1])
    FILES[form](scores, words[2])
    assert command(*words).metrics == right(truth, task)
    FILES[form](scores.iloc[[1, 0, *range(2, 8)]], words[2])
    command(*words).refused("look like keys")
    key = command(*words).error.split("--id ")[1].split()[0]
    assert command(*words, "--id", key).metrics == right(truth, task)


def merged():
    truth = pd.DataFrame({"id": np.arange(4000), "y": RANDOM.integers(0, 2, 4000)})
    scores = truth.assign(s=0.1 + 0.8 * truth.y, w=1 + truth.y, g=truth.y).drop(columns="y")
    sides = (dd.from_pandas(side, 4) for side in (truth, scores.sample(frac=1, ignore_index=True)))
    return next(sides).merge(next(sides), on="id")


def reshuffled_each_time():
    return merged().map_partitions(lambda partition: partition.sample(frac=1))


@pytest.mark.parametrize("frame", [merged, reshuffled_each_time])
def test_the_rows_of_one_dask_frame_stay_paired(frame):
    m, names = frame(), ["accuracy", "roc_auc"]
    assert fm.evaluate(m.y, m.s, names, sample_weight=m.w) == {"accuracy": 1, "roc_auc": 1}
    assert fm.confusion(m.y, m.y, sample_weight=m.w).tp == 2 * m.y.sum().compute()
    assert fm.tune_thresholds(m.y, m.s).tolist() == [0.9]
    assert fm.f1_metric(m.y, m.s) == fm.chalearn.r2_metric(m.y, m.g) == 1
    slices = fm.evaluate_by(m.g, m.y, m.s, ["accuracy", "recall"])
    assert slices == {0: {"accuracy": 1, "recall": 0}, 1: {"accuracy": 1, "recall": 1}}
    assert fm.bootstrap(m.y, m.s, "accuracy", resamples=9)["accuracy"] == (1, 1, 1)
    assert fm.compare(m.y, m.s, m.s * 0.9, "brier", resamples=9)["brier"].low > 0
    evaluator = fm.Evaluator(names)
    evaluator.update(m.y, m.s)
    assert evaluator.result() == {"accuracy": 1, "roc_auc": 1}


def test_dask_sorts_an_index_and_keeps_a_type():
    frame = pd.DataFrame(np.eye(3), columns=list("abc")).iloc[[1, 0, 2]]
    with pytest.raises(ValueError, match="same keys in another order"):
        fm.evaluate(frame, dd.from_pandas(frame, 1))
    with dask.config.set(scheduler="sync"):
        scores = dd.from_pandas(pd.Series([0.7, 0.7], dtype="Float32"), 2)
        assert fm.evaluate([1, 1], scores, threshold=0.7)["recall"] == 1


CHANCES = np.array([[0.25, 0.75], [1, 0]], np.float32)


@pytest.mark.parametrize(
    "scores",
    [
        torch.tensor(CHANCES).to(torch.float8_e4m3fn),
        CHANCES.astype(ml_dtypes.float8_e5m2),
        pa.FixedShapeTensorArray.from_numpy_ndarray(CHANCES),
        pa.table({"p": CHANCES.tolist()}),
        pl.DataFrame({"p": CHANCES}),
        pd.DataFrame({"p": list(CHANCES)}),
    ],
    ids=lambda scores: type(scores).__name__,
)
def test_rarer_forms(scores):
    assert fm.evaluate([1, 0], scores, ["brier"])["brier"] == 1 / 16


def test_rarer_files(command):  # noqa: F811
    np.savez("all.npz", y=["dog", "cat"], p=CHANCES, settings=np.array({"seed": 1}))
    pq.write_table(
        pa.table({"p": pa.FixedShapeTensorArray.from_numpy_ndarray(CHANCES)}), "p.parquet"
    )
    for scores in "all.npz:p", "p.parquet":
        result = command(
            "score", "all.npz:y", scores, "--label-names=cat,dog", "--json", "--metrics=brier"
        )
        assert result.metrics == {"brier": 1 / 16}
