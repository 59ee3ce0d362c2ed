"""Each target takes any bytes, and must end in a result or in a plain refusal."""

import contextlib
import functools
import io
import json
import warnings

import numpy as np
import scipy.sparse

import fastmetrics as fm
from fastmetrics._cli.main import main
from fastmetrics._files import text_tables
from fastmetrics._files.file import SparseFile
from fastmetrics._files.formats import open_file
from fastmetrics._files.layout import Hints
from fastmetrics._files.lines import Source


def _command(*words):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return main([*map(str, words)])


def _entries(path):
    """The file's CSR arrays; None if it is refused, or is not `label:score` text."""
    try:
        file = open_file(Source(str(path)), None, Hints())
        is_pairs = isinstance(file, SparseFile) and file.lines is not None
        if not is_pairs or file.width < 2 or not file.rows:
            return None
        rows = file.numbers(range(file.width)).read(0, file.rows)
    except ValueError:
        return None
    assert len(rows) == file.rows
    assert rows.indptr[-1] == len(rows.indices) == len(rows.data)
    rows.check_indices()
    return rows.indptr, rows.indices, rows.data


def label_scores(data, folder):
    """Arrow's parser and the careful one must also agree."""
    (path := folder / "scores.txt").write_bytes(data)
    quick, arrow = _entries(path), text_tables.arrow
    try:
        text_tables.arrow = lambda: None
        careful = _entries(path)
    finally:
        text_tables.arrow = arrow
    np.testing.assert_equal(quick, careful)
    (folder / "truth.txt").write_text("3 4\n0:1\n\n1:1 3:1\n")
    assert _command("score", folder / "truth.txt", path, "--metrics", "f1,precision@1") in (0, 1)


def info(data, folder):
    """The bytes are the `.info` file, and the `metadata` too."""
    files = {"ref/a_test.solution": b"1 0\n0 1\n", "res/a_test.predict": b"0.9 0.2\n0.6 0.7\n"}
    for name, content in (files | {"ref/a_public.info": data, "res/metadata": data}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    assert _command("chalearn", folder, folder / "out") == 0
    score, duration = (folder / "out/scores.txt").read_text().splitlines()
    assert -1 < float(score.removeprefix("set1_score: ")) <= 1
    assert np.isfinite(float(duration.removeprefix("Duration: ")))


_TRUTH, _SCORES = np.eye(3, dtype=np.uint8), np.float32([[6, 5, 0], [0, 2, 9], [1, 0, 7]]) / 10
_NAMES = ["f1", "f1_samples", "roc_auc", "ece", "log_loss", "lrap", "coverage@1", "psp@2"]
_ODD_VALUES = [
    *(None, True, 0, 1, 2, 3, -1, 10**9, 10**30, 0.5, float("nan"), [], {}, [1], ["a"], {"a": 1}),
    *("", "x", "binary", "multiclass", "multilabel", "sums", "label_sums", "kept", "f1", "hit@1"),
    list("abc"),
]
_ARRAY_EDITS = [
    *(lambda a: a[1:], lambda a: a[..., 1:], lambda a: a[:0], lambda a: a[::-1], np.ravel),
    *(np.transpose, np.sum, np.zeros_like, lambda a: a[None], lambda a: np.concatenate([a, a])),
    *(lambda a: a + 1, lambda a: a - 1, lambda a: a * 1e300, lambda a: a * np.int64(2**61)),
    *(
        functools.partial(np.array, dtype=kind)
        for kind in ("i1", "i8", ">i8", "f2", "f8", "c8", "U")
    ),
    lambda a: a * np.nan,
]


@functools.cache
def _evaluators():
    """Each as saved arrays, with a batch that suits it."""
    dense, sparse = (_TRUTH, _SCORES), tuple(map(scipy.sparse.csr_array, (_TRUTH, _SCORES)))
    wide = {"metrics": _NAMES, "inverse_propensity": [1, 2, 3], "label_names": list("abc")}
    made = []
    for batch, options in (
        (dense, wide),
        ((*sparse, [1, 0.5, 2]), wide | {"threshold": [0.2, 0.5, 0.7]}),
        (dense, {"metrics": ["average_precision_micro", "pac_metric"], "bins": 2}),
        (([0, 1, 4], [0, 2, 4]), {"task": "multiclass"}),
    ):
        evaluator = fm.Evaluator(**options)
        for _ in range(3):
            evaluator.update(*batch)
        evaluator.__setstate__(evaluator.__getstate__())
        made.append((evaluator.__getstate__(), batch))
    return made


def _places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


def checkpoint(data, folder):
    """The bytes are edits of a saved evaluator, since random ones never pass its checksums."""
    saved, batch = _evaluators()[data[0] % len(_evaluators()) if data else 0]
    arrays, header = dict(saved), json.loads(saved["header"].tobytes())
    edits = list(zip(data[1::3], data[2::3], data[3::3], strict=False))[:6]
    for kind, place, choice in edits:
        if kind % 8 < 4 and (places := list(_places(header))):
            tree, key = places[place % len(places)]
            tree[key] = json.loads(json.dumps(_ODD_VALUES[choice % len(_ODD_VALUES)]))
            if kind % 8 == 0:
                del tree[key]
        elif kind % 8 < 7:
            name = sorted(arrays)[place % len(arrays)]
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                arrays[name] = np.asarray(_ARRAY_EDITS[choice % len(_ARRAY_EDITS)](arrays[name]))
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file := io.BytesIO(), **arrays)
    content = bytearray(file.getvalue())
    for kind, place, choice in edits:
        if kind % 8 == 7:
            content[(kind // 8 * 256 + place) % len(content)] = choice
    (path := folder / "saved.npz").write_bytes(content)
    try:
        evaluator = fm.Evaluator.load(path)
    except ValueError as error:
        assert "saved.npz" in str(error)  # noqa: PT017
        return
    for report in evaluator.result(), evaluator.last_batch():
        assert all(type(value) is float for value in report.values())
        assert report._repr_html_()
    with contextlib.suppress(ValueError):  # edited options may not suit the batch
        evaluator.update(*batch)
    assert str(evaluator.result())


SEEDS = {
    label_scores: [
        b"3 4\n0:0.9 2:1e-3\n\n1:.5 3:1\n",
        b"# 3, 4\r\n3:0.25 0:-inf\r\n1:nan\r\n2:7 \r\n",
        b"\xef\xbb\xbf0:1\t1:0.5\n2:1\n3:0.1",
    ],
    info: [
        b"name = 'a'\ntask = 'multilabel.classification'\nmetric = 'f1_metric'\nelapsedTime: 1.5\n",
        b'task = "regression" # note\r\nmetric = r2_metric\r\n',
    ],
    checkpoint: [bytes([number]) + bytes(range(number, number + 3)) for number in range(4)],
}
TARGETS = {target.__name__: target for target in SEEDS}
