import io

import matplotlib.pyplot
import numpy as np
import pytest

import fastmetrics as fm

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    matplotlib.pyplot.close("all")


def multilabel(labels, rows=300):
    random = np.random.default_rng(labels)
    scores = random.random((rows, labels), np.float32)
    return random.random((rows, labels)) < scores**2, scores


def titles(figure):
    return [axes.get_title().split(" (")[0] for axes in figure.axes]


def test_a_report_alone_draws_what_it_measured():
    truth, scores = multilabel(3)
    assert titles(fm.evaluate(truth, scores).plot()) == ["f1 of 3 labels"]
    assert titles(fm.evaluate(truth, scores, ["ece"]).plot()) == ["Calibration"]
    with pytest.raises(ValueError, match="The roc panel needs"):
        fm.evaluate(truth, scores).plot(panels=["roc"])
    with pytest.raises(ValueError, match="nothing to plot"):
        fm.evaluate(truth, scores, ["log_loss"]).plot()


def test_the_drawn_roc_has_the_reported_area():
    truth, scores = multilabel(3, rows=100)
    report = fm.evaluate(truth, scores, ["roc_auc"])
    _, *lines = report.plot(panels=["roc"]).axes[0].lines
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]
    np.testing.assert_allclose(sorted(areas), sorted(report.per_label["roc_auc"]))


def test_thousands_of_labels_do_not_crowd_a_panel():
    truth, scores = multilabel(3000)
    figure = fm.evaluate(truth, scores).plot(truth, scores)
    assert titles(figure) == ["f1 of 3,000 labels", "ROC", "Precision and recall", "Calibration"]
    for axes in figure.axes:
        assert len(axes.lines) < 60
        assert len(axes.texts) + len(axes.get_legend().texts) < 10


def test_the_trend_reaches_the_common_labels_of_a_long_tail():
    truth = np.arange(300)[:, np.newaxis] < np.ceil(300 / np.arange(1, 501))
    (trend,) = fm.evaluate(truth, truth).plot().axes[0].lines
    assert trend.get_xdata()[[0, -1]].tolist() == [1, 300]


def test_the_confusion_matrix():
    truth, predicted = [0, 0, 0, 1, 2, 2], [0, 0, 1, 1, 2, 0]
    axes = fm.evaluate(truth, predicted, task="multiclass").plot(truth, predicted).axes[-1]
    written = {text.get_position()[::-1]: text.get_text() for text in axes.texts}
    assert written == {(0, 0): "2", (0, 1): "1", (1, 1): "1", (2, 0): "1", (2, 2): "1"}


def test_names_are_never_typeset():
    truth, scores = multilabel(3)
    report = fm.evaluate(truth, scores, ["roc_auc"], label_names=[r"$\nosuch{$", "_b", "c" * 500])
    figure = report.plot()
    figure.savefig(io.BytesIO(), format="png")
    shown = [text.get_text() for text in figure.axes[1].get_legend().texts]
    assert len(shown) == 3
    assert max(map(len, shown)) < 40


def test_each_task_is_plotted_in_its_own_terms():
    tags = [["B-PER", "O", "B-ORG"]]
    assert titles(fm.evaluate(tags, tags, ["entity_f1"]).plot()) == ["entity_f1 of 2 types"]

    grades, scores = np.array([[2, 0], [0, 1], [1, 3]]), [[4.0, 1], [2, 3], [0, 5]]
    figure = fm.evaluate(grades, scores, ["ndcg"], min_grade=1).plot(grades, scores)
    assert titles(figure) == ["ROC", "Precision and recall"]

    legend = fm.evaluate([0, 1], [0.2, 0.9], ["roc_auc"]).plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["all rows  1.000"]


@pytest.mark.filterwarnings("error")  # Matplotlib warns of each letter that it has no font for.
def test_letters_that_the_usual_font_lacks_come_from_another():
    truth, scores = multilabel(2)
    names = ["\N{SCRIPT SMALL G}", "\N{MATHEMATICAL BOLD CAPITAL A}"]  # Its STIX fonts have these.
    report = fm.evaluate(truth, scores, ["roc_auc"], label_names=names)
    report.plot().savefig(io.BytesIO(), format="png")
