"""Screening metrics, ordered classes, soft labels, and thresholds for a formula of one's own."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
from sklearn import metrics as sk

import fastmetrics as fm
from fastmetrics._cli.main import main
from fastmetrics._families.catalog import lookup

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random(120) < 0.3
SCORES = np.round(RANDOM.normal(size=120) + TRUTH, 1)
WEIGHTS = RANDOM.integers(0, 4, 120).astype(float)
POINTS = ["eer", "specificity@recall=0.8", "recall@specificity=0.9", "roc_auc@fpr=0.2", "ks"]
POINTS += ["recall@precision=0.5", "precision@recall=0.5", "lift@top=0.15", "precision@top=7"]


def test_rows_tied_at_the_cut_count_in_proportion():
    names = ["precision@top=2", "recall@top=0.4", "lift@top=2", "precision@top=9"]
    report = fm.evaluate([1, 1, 0, 0, 1], [0.9, 0.5, 0.5, 0.5, 0.1], names)
    assert list(report.values()) == pytest.approx([2 / 3, 4 / 9, 10 / 9, 3 / 5])
    assert not report.thresholds


@pytest.mark.parametrize("top", ["0", "-1", "2.5", "1e999", "1%"])
def test_a_top_is_a_share_or_a_whole_number(top):
    with pytest.raises(ValueError, match="share of them"):
        fm.Evaluator([f"lift@top={top}"])


def test_a_row_counts_as_its_weight():
    rows = np.arange(120).repeat(WEIGHTS.astype(int))
    report = fm.evaluate(TRUTH, SCORES, POINTS, sample_weight=WEIGHTS)
    assert dict(report) == pytest.approx(dict(fm.evaluate(TRUTH[rows], SCORES[rows], POINTS)))
    assert any(note.startswith("precision@top=7: a row counts as") for note in report.notes)


def test_thresholds_reach_their_points():
    report = fm.evaluate(TRUTH, SCORES, POINTS[:3])
    equal, at_recall, at_specificity = (
        fm.confusion(TRUTH, SCORES, threshold=report.thresholds[name]) for name in POINTS[:3]
    )
    assert at_recall.recall() >= 0.8
    assert at_recall.specificity() == pytest.approx(report["specificity@recall=0.8"])
    assert at_specificity.specificity() >= 0.9
    assert at_specificity.recall() == pytest.approx(report["recall@specificity=0.9"])
    higher = fm.confusion(TRUTH, SCORES, threshold=report.thresholds["eer"], strict=True)
    assert 1 - equal.recall() <= report["eer"] < 1 - higher.recall()
    assert not lookup("eer").higher_is_better
    assert not lookup("eer_samples").higher_is_better


def test_a_specificity_near_one_allows_its_false_positive():
    name = "recall@specificity=0.99999"
    assert fm.evaluate([0, 1, 0], [3, 2, 1], [name], sample_weight=[1, 1, 99_999])[name] == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("weights", [None, WEIGHTS * 1.5])
def test_resampled_points_equal_a_loop(weights):
    for rows in np.random.default_rng(1).integers(0, 120, (6, 120)):
        found = fm.bootstrap(TRUTH, SCORES, POINTS, resamples=[rows], sample_weight=weights)
        taken = None if weights is None else weights[rows]
        expected = fm.evaluate(TRUTH[rows], SCORES[rows], POINTS, sample_weight=taken)
        assert {name: found[name].low for name in POINTS} == pytest.approx(dict(expected))


# Ordered classes.

GRADES, GUESSES = RANDOM.choice([0, 1, 2, 10], (2, 120))
GUESSES = np.where(TRUTH, GUESSES, GRADES)
LEVELS = ["low", "medium", "high"]
NAMED = [np.array(LEVELS)[np.minimum(side, 2)] for side in (GRADES, GUESSES)]


@pytest.mark.filterwarnings("ignore:Weighted kappa leaves out")
@pytest.mark.parametrize("labels", [None, list(range(11)), [10, 0, 2]])
@pytest.mark.parametrize("kind", ["linear", "quadratic"])
def test_weighted_kappa_is_scikit_learns(kind, labels):
    options = {"labels": labels, "sample_weight": WEIGHTS}
    expected = sk.cohen_kappa_score(GRADES, GUESSES, weights=kind, **options)
    report = fm.evaluate(GRADES, GUESSES, {"k": f"kappa_{kind}"}, task="multiclass", **options)
    assert report["k"] == pytest.approx(expected)


def test_names_that_are_numbers_order_themselves():
    report = fm.evaluate(GRADES.astype(str), GUESSES.astype(str), {"k": "kappa_linear"})
    assert report["k"] == pytest.approx(sk.cohen_kappa_score(GRADES, GUESSES, weights="linear"))
    assert "k: the classes 0, 1, 2, 10 are one step apart, in this order." in report.notes


@pytest.mark.parametrize("scores", [NAMED[1], pd.get_dummies(NAMED[1]).astype(float)])
def test_other_names_need_an_order(scores, tmp_path):
    with pytest.raises(ValueError, match="needs the order of the classes"):
        fm.evaluate(NAMED[0], scores, ["kappa_quadratic"])
    with pytest.raises(ValueError, match="needs the order of the classes"):
        fm.compare(NAMED[0], scores, scores, ["kappa_quadratic"], resamples=5)
    expected = sk.cohen_kappa_score(*NAMED, labels=LEVELS, weights="quadratic")
    for order in {"labels": LEVELS}, {"label_names": LEVELS}:
        evaluator = fm.Evaluator({"k": "kappa_quadratic"}, **order)
        evaluator.update(NAMED[0][:2], scores[:2])
        evaluator.save(tmp_path / "saved.npz")
        evaluator = fm.Evaluator.load(tmp_path / "saved.npz")
        evaluator.update(NAMED[0][2:], scores[2:])
        assert evaluator.result()["k"] == pytest.approx(expected)
        sliced = fm.evaluate_by(TRUTH, NAMED[0], scores, {"k": "kappa_quadratic"}, **order)
        part = [side[TRUTH] for side in NAMED]
        assert sliced[True]["k"] == pytest.approx(
            sk.cohen_kappa_score(*part, labels=LEVELS, weights="quadratic")
        )


def test_weighted_kappa_refuses_kinds_of_label():
    with pytest.raises(ValueError, match="a kind of label has none"):
        fm.evaluate_by_label([0, 0, 1], [0, 1, 2], np.eye(3), ["kappa_linear"])


def test_a_slice_keeps_the_order_of_labels():
    sliced = fm.evaluate_by(TRUTH, *NAMED, {"k": "kappa_linear"}, labels=LEVELS)
    assert (
        "k: the classes low, medium, high are one step apart, in this order." in sliced[True].notes
    )


def test_a_slice_of_rankings_keeps_the_order_of_labels():
    labels = [2, 10, 0, 1]
    rankings = fm.ranked(GUESSES[:, np.newaxis])
    sliced = fm.evaluate_by(TRUTH, GRADES, rankings, {"k": "kappa_linear"}, labels=labels)
    expected = sk.cohen_kappa_score(GRADES[TRUTH], GUESSES[TRUTH], labels=labels, weights="linear")
    assert sliced[True]["k"] == pytest.approx(expected)


def test_the_names_of_a_file_need_an_order(tmp_path, capsys):
    path = tmp_path / "both.csv"
    pd.DataFrame({"true": NAMED[0], "guess": NAMED[1]}).to_csv(path, index=False)
    command = ["score", f"{path}:true", f"{path}:guess", "--metrics", "kappa_linear"]
    assert main(command) != 0
    assert "needs the order" in capsys.readouterr().err
    expected = sk.cohen_kappa_score(*NAMED, labels=LEVELS, weights="linear")
    assert main([*command, "--labels", ",".join(LEVELS)]) == 0
    assert f"{expected:.6f}" in capsys.readouterr().out


# Soft labels.

LOSSES = ["log_loss", "brier"]
SOFT = RANDOM.dirichlet(np.ones(3), 120)
LOGITS = np.log(SOFT) + RANDOM.normal(size=SOFT.shape)


def soft_problem(task):
    """Return the truth, logits, probabilities, and each row's two losses."""
    if task == "multiclass":
        chances = scipy.special.softmax(LOGITS, axis=1)
        return (
            SOFT,
            LOGITS,
            chances,
            [-(SOFT * np.log(chances)).sum(1), ((SOFT - chances) ** 2).sum(1)],
        )
    columns = slice(1 if task == "binary" else 3)
    truth, logits = SOFT[:, columns], LOGITS[:, columns]
    chances = scipy.special.expit(logits)
    entropy = -(truth * np.log(chances) + (1 - truth) * np.log(1 - chances))
    return truth, logits, chances, [entropy.mean(1), ((truth - chances) ** 2).mean(1)]


@pytest.mark.filterwarnings("ignore:The interval")
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("task", ["binary", "multilabel", "multiclass"])
def test_soft_labels_on_every_route(task, from_logits, tmp_path):
    truth, logits, chances, by_row = soft_problem(task)
    scores = logits if from_logits else chances
    options = {"task": task, "soft_labels": True, "from_logits": from_logits}

    def expected(rows=slice(None)):
        return pytest.approx(np.average(np.array(by_row)[:, rows], 1, WEIGHTS[rows]))

    arguments = (truth, scores, LOSSES)
    report = fm.evaluate(*arguments, sample_weight=WEIGHTS, **options)
    assert list(report.values()) == expected()
    assert "soft labels" in str(report.reading)
    assert list(
        fm.evaluate_by(TRUTH, *arguments, sample_weight=WEIGHTS, **options)[True].values()
    ) == expected(TRUTH)
    assert fm.evaluate_rows(*arguments, **options)["brier"] == pytest.approx(by_row[1])
    rows = np.arange(120) // 2
    drawn = fm.bootstrap(*arguments, resamples=[rows], sample_weight=WEIGHTS, **options)
    assert [interval.low for interval in drawn.values()] == expected(rows)

    evaluator = fm.Evaluator(LOSSES, **options)
    evaluator.update(scipy.sparse.csr_array(truth[:50]), scores[:50], WEIGHTS[:50])
    evaluator.save(tmp_path / "saved.npz")
    evaluator = fm.Evaluator.load(tmp_path / "saved.npz")
    evaluator.update(truth[50:], scores[50:], WEIGHTS[50:])
    assert list(evaluator.result().values()) == expected()

    hidden = np.broadcast_to(TRUTH[:, None], truth.shape)
    for missing, more in [
        (np.where(hidden, np.nan, truth), {"nan_policy": "omit"}),
        (np.ma.array(np.where(hidden, 7, truth), mask=hidden), {}),
    ]:
        report = fm.evaluate(missing, scores, LOSSES, sample_weight=WEIGHTS, **options, **more)
        assert list(report.values()) == expected(~TRUTH)


@pytest.mark.parametrize("task", ["multilabel", "multiclass"])
def test_soft_labels_of_zero_and_one_are_the_usual_ones(task):
    truth = np.eye(3)[[0, 1, 2, 0]]
    logits = np.array([[np.inf, 0, -np.inf], [-50, 50, 0], [1, 2, 3], [-800, 1, 1]])
    for scores, from_logits in (logits, True), (scipy.special.expit(logits), False):
        options = {"task": task, "from_logits": from_logits}
        soft = fm.evaluate(truth, scores, LOSSES, soft_labels=True, **options)
        assert dict(soft) == pytest.approx(dict(fm.evaluate(truth, scores, LOSSES, **options)))


@pytest.mark.parametrize("name", ["ece", "f1", "roc_auc", "pac_metric", "ndcg@2"])
def test_other_metrics_refuse_soft_labels(name):
    with pytest.raises(ValueError, match="is for log_loss and brier"):
        fm.evaluate(SOFT, SOFT, ["brier", name], soft_labels=True)


@pytest.mark.parametrize(
    ("truth", "scores", "options", "cause"),
    [
        ([0.3, 1], [0.2, 0.9], {"soft_labels": False}, "pass soft_labels=True"),
        ([0.3, 30], [0.2, 0.9], {}, "30.* Soft labels must be from 0 to 1"),
        ([0.3, np.nan], [0.2, 0.9], {}, "NaN"),
        ([0.3, 0.4], [0.2, 1.9], {}, "need scores from 0 to 1"),
        ([0.3, 0.4], [0.2, 0.9], {"min_grade": 1}, "as grades"),
        (SOFT / 2, SOFT, {"task": "multiclass"}, "must sum to 1"),
        (SOFT, SOFT, {"task": "multiclass", "ignore_index": 0}, "no one class"),
        (SOFT, scipy.sparse.csr_array(SOFT), {}, "dense matrix"),
    ],
)
def test_bad_soft_labels_are_refused(truth, scores, options, cause):
    with pytest.raises(ValueError, match=cause):
        fm.evaluate(truth, scores, LOSSES, **{"soft_labels": True, **options})


def test_distributions_without_a_task_are_doubted():
    with pytest.warns(UserWarning, match="distribution over classes"):
        fm.evaluate(SOFT, SOFT, LOSSES, soft_labels=True)


@pytest.mark.parametrize("task", ["binary", "multilabel", "multiclass"])
def test_the_flag_of_soft_labels(task, tmp_path, capsys):
    truth, _, chances, by_row = soft_problem(task)
    files = [str(tmp_path / name) for name in ("truth.csv", "scores.csv")]
    for path, side in zip(files, (truth, chances), strict=True):
        pd.DataFrame(side).add_prefix("p").to_csv(path, index=False)
    assert main(["score", *files, "--metrics", "log_loss", "--soft-labels", "--task", task]) == 0
    assert f"{by_row[0].mean():.6f}" in capsys.readouterr().out


# Thresholds for a formula.

CELLS = RANDOM.random((40, 3)) < 0.3
CELL_SCORES = np.round(RANDOM.random((40, 3)) * 0.7 + 0.3 * CELLS, 1) * (
    RANDOM.random((40, 3)) < 0.8
)
FORMULAS = {
    "cost": (lambda tp, fp, fn, tn: 1e6 * fp + 3e6 * fn, False),
    "alarms": (lambda tp, fp, fn, tn: abs(tp + fp - 17), False),  # It is best at a negative.
    "everything": (lambda tp, fp, fn, tn: fp, True),
    "constrained": (lambda tp, fp, fn, tn: np.where(fn <= 4, tn, -np.inf), True),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strict": True},
        {"from_logits": True},
        {"sample_weight": WEIGHTS[:40] / 3},
        {"sparse": True},
    ],
    ids=lambda options: "".join(options),
)
@pytest.mark.parametrize("name", FORMULAS)
def test_tuning_a_formula_equals_trying_every_threshold(name, options):
    formula, is_gain = FORMULAS[name]
    options = dict(options)
    scores = scipy.sparse.csr_array(CELL_SCORES) if options.pop("sparse", False) else CELL_SCORES
    tried = np.linspace(-0.05, 1.05, 12)
    if "from_logits" in options:
        tried = scipy.special.expit(tried)
    best = np.max if is_gain else np.min

    for average, columns in ("macro", slice(3)), ("micro", slice(3)), ("macro", slice(1)):
        metric = fm.count_metric(formula, average=average, greater_is_better=is_gain)
        sides = (CELLS[:, columns], scores[:, columns])
        reports = [fm.evaluate(*sides, {"m": metric}, threshold=t, **options) for t in tried]
        common = fm.tune_thresholds(*sides, metric, per_label=False, **options)
        reached = fm.evaluate(*sides, {"m": metric}, threshold=common, **options)
        assert reached["m"] == pytest.approx(best([report["m"] for report in reports]))
        if average == "macro" and columns == slice(3):
            own = fm.tune_thresholds(*sides, metric, **options)
            reached = fm.evaluate(*sides, {"m": metric}, threshold=own, **options)
            expected = best([report.per_label["m"] for report in reports], axis=0)
            assert reached.per_label["m"] == pytest.approx(expected)


@pytest.mark.parametrize("bins", [None, 4096])
def test_an_evaluator_tunes_a_cost(bins):
    cost = fm.count_metric(FORMULAS["cost"][0], greater_is_better=False)
    evaluator = fm.Evaluator(["roc_auc"], bins=bins)
    evaluator.update(CELLS, CELL_SCORES)
    for per_label in True, False:
        streamed = evaluator.tune_thresholds(cost, per_label=per_label)
        whole = fm.tune_thresholds(CELLS, CELL_SCORES, cost, per_label=per_label)
        assert np.array_equal(streamed <= CELL_SCORES, whole <= CELL_SCORES)
