"""Draw a problem: its data, the forms in which that is given, and a mix of options.

Here a label is a number from 0 to `width - 1`. Unless the labels are open, that is its position in
the report. Names and the order of columns matter only when `containers.py` shows the problem.
Scores, thresholds and weights are multiples of a power of two, so every float type and every text
file holds them exactly.
"""

from dataclasses import dataclass, field, replace

import numpy as np

BINARY = "binary"
MULTICLASS = "multiclass"
MULTILABEL = "multilabel"

# The forms of truth and of scores that each kind of truth can have.
TARGETS = {
    BINARY: (["vector", "vector", "yes or no"], ["vector"]),
    MULTICLASS: (
        ["class ids", "class names"],
        ["array", "array", "frame", "frame", "sparse", "ranked", "ranked", "listed", "classes"],
    ),
    MULTILABEL: (
        ["array", "frame", "sparse", "id lists", "id lists", "name lists", "name lists"],
        ["array", "array", "frame", "frame", "sparse", "ranked", "ranked", "listed"],
    ),
}
TRUTH_AS_LISTS = ("id lists", "name lists")
TRUTH_BY_NAME = ("class names", "name lists", "yes or no")
TRUTH_BY_ID = ("class ids", "id lists")
SCORES_AS_LISTS = ("ranked", "listed")
SCORES_WITHOUT_VALUES = (*SCORES_AS_LISTS, "classes")

NAMES = ["eel", "cat", "gnu", "ant", "fox", "dog", "bee"]  # They are not sorted.
PADDING = -100  # This value of the truth is no label's id.
MANY_ROWS = 640  # So many rows cross the boundaries of small blocks.


@dataclass
class Problem:
    """Data, its forms and options. Arrays have a row for each row and a column for each label."""

    target: str
    truth_form: str
    score_form: str
    true: np.ndarray
    scores: np.ndarray  # For lists and classes, these only put a row's labels in order.
    stored: np.ndarray  # This says which cells have a score.
    names: list | None = None
    shuffles_columns: bool = False  # Whether the scores' columns come in any order.
    declared_by: str | None = None  # This option says which labels there are.
    padded: np.ndarray | None = None  # The truth has `PADDING` in these cells.
    grades: np.ndarray | None = None  # The truth has these, and `true` follows from them.
    excluded: np.ndarray | None = None
    exclude_form: str | None = None
    weights: np.ndarray | None = None
    options: dict = field(default_factory=dict)  # Labels are given by their numbers here.
    by_name: set = field(default_factory=set)  # These options give labels by name.

    def __len__(self):
        return len(self.true)

    @property
    def width(self):
        return self.true.shape[1]

    @property
    def has_columns(self):
        """Whether the truth or the scores have a column for each label."""
        truth_has = self.truth_form not in (*TRUTH_BY_NAME, *TRUTH_BY_ID)
        return truth_has or self.score_form not in SCORES_WITHOUT_VALUES

    @property
    def is_open(self):
        """Whether the labels are only those in use."""
        return not self.has_columns and self.declared_by is None

    @property
    def has_positions(self):
        """Whether an id, or a position in a list of values, can stand for a label."""
        return not (self.is_open and self.names)

    def first_labels(self, width):
        """Return the problem of so many labels, which has no option with a value for each."""
        fields = ("true", "scores", "stored", "padded", "excluded", "grades")
        present = [name for name in fields if getattr(self, name) is not None]
        return replace(self, **{name: getattr(self, name)[:, :width] for name in present})

    def take(self, rows):
        """Return the problem of these rows alone."""
        fields = ("true", "scores", "stored", "padded", "excluded", "weights", "grades")
        present = [name for name in fields if getattr(self, name) is not None]
        return replace(self, **{name: getattr(self, name)[rows] for name in present})


def pick(random, choices):
    return choices[random.integers(len(choices))]


def chance(random, probability):
    return bool(random.random() < probability)


def draw_problem(random):
    """Return a problem that `evaluate` must accept."""
    target = pick(random, [BINARY] + [MULTICLASS] * 4 + [MULTILABEL] * 6)
    truth_forms, score_forms = TARGETS[target]
    rows = MANY_ROWS if chance(random, 0.04) else random.integers(1, 20)
    shape = (rows, 1 if target == BINARY else random.integers(3, len(NAMES) + 1))
    score_form = pick(random, score_forms)
    scores, stored = _draw_scores(random, score_form, shape)
    problem = Problem(
        target=target,
        truth_form=pick(random, truth_forms),
        score_form=score_form,
        true=_draw_truth(random, target, shape),
        scores=scores,
        stored=stored,
    )
    _name_the_labels(problem, random)
    for add_option, probability in OPTIONS:
        if chance(random, probability):
            add_option(problem, random)
    if problem.is_open and problem.score_form in SCORES_AS_LISTS and chance(random, 0.5):
        _thin_out(problem, random)
    if problem.is_open and problem.target == MULTILABEL:
        problem.true[-1, 1] |= not problem.true.any()  # The reference needs some label in use.
    return problem


def _thin_out(problem, random):
    """Let only `exclude` name the last label, and let many rows name no label at all."""
    is_blank = random.random(len(problem)) < 0.5
    problem.stored[:, -1] = False
    problem.stored[is_blank] = False
    if problem.target == MULTILABEL:
        problem.true[:, -1] = False
        problem.true[is_blank] = False
    else:
        problem.true[is_blank | problem.true[:, -1]] = np.arange(problem.width) == 1
        if problem.has_positions:
            problem.padded = None
            problem.options["ignore_index"] = [1]
    _exclude(problem, random)


def _draw_truth(random, target, shape):
    rows, width = shape
    if target == MULTICLASS:
        return random.integers(0, width, rows)[:, None] == np.arange(width)
    return _some_cells(random, shape)


def _some_cells(random, shape):
    """Return a mask in which, now and then, no cell is set or none of the last columns."""
    cells = random.random(shape) < pick(random, [0.0, 0.1, 0.1, 0.3, 0.3, 0.6, 0.6])
    if shape[1] > 2 and chance(random, 0.25):
        cells[:, -2:] = False
    return cells


def _draw_scores(random, form, shape):
    """Return scores, with many ties unless they stand for an order, and which are stored."""
    if form in SCORES_WITHOUT_VALUES:
        scores = random.random(shape).argsort(axis=1).astype(float)
    else:
        scores = random.integers(0, 17, shape) / 16
    if form == "classes":
        return scores, scores == 0
    if form in (*SCORES_AS_LISTS, "sparse"):
        return scores, _some_cells(random, shape)
    return scores, np.ones(shape, bool)


def _name_the_labels(problem, random):
    """Give the labels whatever names their forms need, and decide if columns may be shuffled."""
    width = problem.width
    has_frame = problem.score_form == "frame"
    if problem.truth_form == "yes or no":
        problem.names = ["yes"]
    elif problem.truth_form in TRUTH_BY_ID and has_frame and chance(random, 0.75):
        problem.names = [f"p{label}" for label in range(width)]
        problem.shuffles_columns = True
    elif problem.truth_form in TRUTH_BY_NAME and has_frame and chance(random, 0.3):
        # Beside truth by name, the numbers in these names mean nothing.
        # Lists that are all empty count as ids, so some list must show that they hold names.
        problem.names = [f"tag{number}" for number in random.permutation(width)]
        problem.true[-1, 0] |= not problem.true.any()
    elif has_frame or problem.truth_form in (*TRUTH_BY_NAME, "frame"):
        problem.names = NAMES[:width]

    if problem.truth_form in TRUTH_BY_NAME and problem.target != BINARY:
        if problem.score_form in ("array", "sparse") or chance(random, 0.3):
            problem.declared_by = pick(random, ["label_names", "name to id", "id to name"])
            problem.shuffles_columns = has_frame
    elif problem.truth_form == "frame":
        problem.shuffles_columns = has_frame
    elif problem.truth_form in ("array", "sparse") and has_frame and chance(random, 0.6):
        problem.declared_by = "label_names"  # They are the order of the truth's columns.
        problem.shuffles_columns = True
    elif not problem.has_columns and chance(random, 0.3):
        problem.declared_by = "num_classes"


# Each function adds one option to a problem, unless the option makes no sense there.


def _by_name_or_position(problem, random, option):
    if problem.names and (not problem.has_positions or chance(random, 0.5)):
        problem.by_name.add(option)


def _weights(problem, random):
    problem.weights = random.choice([0, 0.5, 1, 2, 3], len(problem))


def _from_logits(problem, random):
    if problem.score_form in SCORES_WITHOUT_VALUES:
        return
    problem.options["from_logits"] = True
    problem.scores = 8 * problem.scores - 4
    if problem.score_form != "sparse" and chance(random, 0.5):
        problem.scores[random.random(problem.scores.shape) < 0.4] = -np.inf


def _top_k(problem, random):
    if problem.target != BINARY and problem.score_form != "classes":
        problem.options["top_k"] = int(random.integers(1, 4))


def _threshold(problem, random):
    if problem.target == MULTICLASS or "top_k" in problem.options:
        return
    if problem.score_form in SCORES_WITHOUT_VALUES:
        return
    problem.options["strict"] = chance(random, 0.3)
    if problem.target == BINARY or chance(random, 0.25):
        problem.options["threshold"] = 0.25
    else:
        problem.options["threshold"] = random.integers(1, 8, problem.width) / 8
        _by_name_or_position(problem, random, "threshold")


def _labels(problem, random):
    if problem.target != BINARY:
        count = random.integers(1, problem.width)
        problem.options["labels"] = random.permutation(problem.width)[:count].tolist()
        _by_name_or_position(problem, random, "labels")


def _ignore_index(problem, random):
    ignored = []
    if problem.truth_form in ("vector", "array", "frame"):
        problem.padded = random.random(problem.true.shape) < 0.2
    elif problem.truth_form == "class ids" and chance(random, 0.5):
        problem.padded = problem.true & (random.random((len(problem), 1)) < 0.2)
    if problem.padded is not None:
        ignored.append(PADDING)
    names_a_label = problem.truth_form in (*TRUTH_BY_ID, "class names", "name lists")
    if names_a_label and problem.has_positions and (not ignored or chance(random, 0.5)):
        # Open ids always include 0, so it does not matter whether an ignored id adds a label.
        ignored.append(0 if problem.is_open else int(random.integers(problem.width)))
        if problem.target == MULTICLASS and chance(random, 0.4):  # Whole slices are then ignored.
            is_ignored = random.random(len(problem)) < 0.8
            problem.true[is_ignored] = np.arange(problem.width) == ignored[-1]
            if problem.padded is not None:
                problem.padded &= problem.true
    if ignored:
        problem.options["ignore_index"] = ignored


def _exclude(problem, random):
    if problem.target == BINARY or problem.score_form == "classes":
        return
    problem.excluded = random.random(problem.true.shape) < pick(random, [0.15, 0.6])
    if chance(random, 0.4):
        problem.excluded[random.integers(len(problem))] = True
    forms = []
    if problem.names:
        forms.append("name lists")
    if problem.has_positions:
        forms.append("id lists")
    if not problem.is_open:
        forms.append("sparse")
    problem.exclude_form = pick(random, forms)


def _weight_of_each_label(option):
    def add(problem, random):
        if problem.target != BINARY and not problem.is_open:
            problem.options[option] = random.integers(1, 9, problem.width) / 2
            _by_name_or_position(problem, random, option)

    return add


def _zero_division(problem, random):
    problem.options["zero_division"] = pick(random, [1.0, np.nan])


def _min_grade(problem, random):
    if problem.truth_form not in ("vector", "array", "frame", "sparse"):
        return
    problem.options["min_grade"] = 2
    shape = problem.true.shape
    too_low = random.choice([-1, 0, 0, 0, 1], shape)
    problem.grades = np.where(problem.true, random.integers(2, 5, shape), too_low)


def _ties(problem, random):
    problem.options["ties"] = "worst"


def _empty_rows(problem, random):
    problem.options["empty_rows"] = "skip"


# The options in the order in which they are drawn, and how often each is tried.
OPTIONS = [
    (_weights, 0.35),
    (_from_logits, 0.3),
    (_top_k, 0.25),
    (_threshold, 0.6),
    (_labels, 0.3),
    (_ignore_index, 0.3),
    (_exclude, 0.35),
    (_weight_of_each_label("label_weight"), 0.3),
    (_weight_of_each_label("inverse_propensity"), 0.2),
    (_zero_division, 0.3),
    (_min_grade, 0.4),
    (_ties, 0.25),
    (_empty_rows, 0.25),
]
