"""Judge each submission of `compare` alone, just as `score` would, and rank the results.

No submission can change another's value, or whether another is scored. Each is read, handed to the
leaderboard and let go before the next, so memory stays flat. With `--keep-going`, whatever goes
wrong with one is that one's failure, and its reason is written for its author.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastmetrics._api.leaderboard import Blanks, Leaderboard, Verdict, blanks_of
from fastmetrics._api.study import Model
from fastmetrics._cli.job import Loader
from fastmetrics._cli.output import explain
from fastmetrics._cli.request import Request
from fastmetrics._files.formats import split_spec
from fastmetrics._files.label_columns import NamedClassesError, UnknownLabelError
from fastmetrics._files.rows import ONLY_SOME_ROWS
from fastmetrics._files.submissions import Submission
from fastmetrics._support.errors import CellError, ReadingWarning, for_command, warn

# The messages of these errors are written for users.
_WORDED_ERRORS = (ValueError, OSError, MemoryError, ImportError)
_LONGEST_DETAIL = 200


class Failure(NamedTuple):
    """Says why a submission was not scored. `model` and `team` are as in `Submission`."""

    model: str
    team: str
    reason: str


class Contest(NamedTuple):
    """Holds everything that the command shows.

    Attributes
    ----------
    scored, failures
        The submissions that are ranked, and all the others, each in the order they were given.
    request, board, verdict
        How they were scored, what is kept of each, and their standings.
    decisions
        The reading of all the files, if a page was asked for.
    """

    task: str
    scored: list[Submission]
    failures: list[Failure]
    request: Request
    board: Leaderboard
    verdict: Verdict
    decisions: dict[str, Any]

    @property
    def models(self) -> list[str]:
        """The names of the submissions that are ranked."""
        return [submission.name for submission in self.scored]


class _Basis(NamedTuple):
    """Says what the truth was taken for beside a submission. Rivals must agree on all of it."""

    task: str
    rows: int
    is_long: bool
    is_split_at_spaces: bool
    breaks_terms: bool

    def __str__(self) -> str:
        form = "keys of a long table" if self.is_long else "rows"
        spaces = " whose labels have spaces between them" if self.is_split_at_spaces else ""
        return f"a {self.task} task of {self.rows:,} {form}{spaces}"


@dataclass
class _Heat:
    """Holds the submissions that have been scored on one basis."""

    request: Request
    board: Leaderboard
    scored: list[Submission] = field(default_factory=list)
    decisions: dict[str, Any] = field(default_factory=lambda: {"files": {}})


class Judge:
    """Reads and scores the submissions of a `loader`. `new_request` reads the flags afresh."""

    def __init__(
        self, arguments: argparse.Namespace, loader: Loader, new_request: Callable[[], Request]
    ) -> None:
        self._arguments = arguments
        self._loader = loader
        self._new_request = new_request
        self._request = new_request()  # Flags that cannot work are no submission's failure.
        self._request.study.check_values()
        self._heats: dict[_Basis, _Heat] = {}
        self._reasons: dict[Submission, str] = {}
        self._breaches: dict[Submission, str] = {}
        self._first_error = ""
        self._first_blanks: tuple[str, Blanks] | None = None
        loader.keep_truth_open()

    def rank(self) -> Contest:
        """Score every submission, and return their standings."""
        submissions = self._loader.submissions
        for submission in dict.fromkeys(submissions):
            with self._owning_errors(submission):
                self._score(submission)
            self._loader.forget(submission.spec)

        basis = self._commonest_basis()
        heat = self._heats[basis]
        scored = [each for each in submissions if each not in self._reasons]
        failures = [
            Failure(each.name, each.team, self._reasons[each])
            for each in dict.fromkeys(submissions)
            if each in self._reasons
        ]
        return Contest(
            task=basis.task,
            scored=scored,
            failures=failures,
            request=heat.request,
            board=heat.board,
            verdict=heat.board.verdict([submission.name for submission in scored]),
            decisions=heat.decisions,
        )

    def _score(self, submission: Submission) -> None:
        """Read one submission against the truth, and add it to the leaderboard of its basis."""
        loader = self._loader
        spec = submission.spec
        if submission.fault:
            raise ValueError(submission.fault)
        model = loader.load(spec).model()
        breach = loader.breach_of_terms(spec, model) if self._arguments.keep_going else None
        heat = self._heat_of(model, breaks_terms=breach is not None)
        self._check_blanks(spec, blanks_of(model, heat.request.study))
        heat.board.add(submission.name, model)
        self._check_orders(spec)
        heat.scored.append(submission)
        if breach is not None:
            self._breaches[submission] = breach
        if self._arguments.html:
            latest = loader.decisions(model.task, model.labels)
            heat.decisions = latest | {"files": heat.decisions["files"] | latest["files"]}

    def _heat_of(self, model: Model, *, breaks_terms: bool) -> _Heat:
        """Return the heat of a model's basis. Without `--keep-going` there may be only one."""
        if self._heats and not self._arguments.keep_going:
            return next(iter(self._heats.values()))  # Its leaderboard refuses a model that differs.
        loader = self._loader
        basis = _Basis(
            model.task, model.rows, loader.is_long, loader.splits_truth_at_spaces, breaks_terms
        )
        if basis not in self._heats:
            request = self._request
            self._request = self._new_request()  # A request keeps columns with the truth's rows.
            counts_positives = bool(self._arguments.csv) and not request.by
            board = Leaderboard(
                request.study, request.design, request.by, counts_positives=counts_positives
            )
            self._heats[basis] = _Heat(request, board)
        return self._heats[basis]

    def _check_blanks(self, spec: str, blanks: Blanks) -> None:
        """Refuse a submission whose missing values would have it ranked on rows of its own.

        Outside a contest, models may all lack the very same ones.
        """
        if self._first_blanks is None:
            self._first_blanks = spec, blanks
        first, first_blanks = self._first_blanks
        if not self._arguments.keep_going and blanks == first_blanks:
            return
        if not self._arguments.keep_going and not blanks.lost:
            spec = first
            blanks = first_blanks
        if blanks.lost:
            raise ValueError(
                f"{spec} has NaN or a blank for {blanks.lost:,} of the truth's {blanks.unit}. "
                "Models are ranked on the same rows, so give a prediction for each."
            )

    def _check_orders(self, spec: str) -> None:
        """Refuse, or in a contest doubt, submissions in different orders of which none is known."""
        conflict = self._loader.order_conflict(spec)
        if conflict is None:
            return
        if not self._arguments.keep_going:
            raise ValueError(conflict.error)
        warn(conflict.doubt, ReadingWarning)

    def _commonest_basis(self) -> _Basis:
        """Return the basis on which submissions are ranked, and fail those that have another.

        There are several only if the truth by itself could be read in several ways.
        """
        heats = self._heats_to_rank()
        if not heats:
            raise ValueError(f"No submission can be scored. {self._first_error}")
        chosen = max(heats, key=lambda basis: len(heats[basis].scored))
        for basis in heats.keys() - {chosen}:
            for submission in heats[basis].scored:
                self._reasons[submission] = (
                    f"{submission.spec} makes {basis}, but the contest is {chosen}. Send it in the "
                    "form that the organiser asks for."
                )
        if len(heats) > 1 or chosen.breaks_terms:
            warn(
                f"{self._arguments.truth} can be read in several ways, and is taken for {chosen} "
                "as most submissions have it. Fix its reading with --task, --id, --header or "
                "--long.",
                ReadingWarning,
            )
        return chosen

    def _heats_to_rank(self) -> dict[_Basis, _Heat]:
        """Return the heats that may be ranked, and fail the submissions that break the terms.

        If none keeps the terms and most break them, the organiser has asked for another form.
        """
        heats = {basis: heat for basis, heat in self._heats.items() if heat.scored}
        within_terms = {basis: heat for basis, heat in heats.items() if not basis.breaks_terms}
        if not within_terms and len(self._breaches) > len(self._reasons):
            return heats
        self._reasons |= self._breaches
        return within_terms

    # Failures.

    @contextmanager
    def _owning_errors(self, submission: Submission) -> Iterator[None]:
        """Make any error the submission's failure, or without `--keep-going` the command's."""
        try:
            yield
        except ReadingWarning:
            raise  # This is what --fail-on-doubt asks for.
        except Exception as error:  # A hostile or damaged file makes libraries raise anything.
            message = self._message(error, submission.spec)
            if not self._arguments.keep_going:
                raise ValueError(message) from error
            self._first_error = self._first_error or message
            self._reasons[submission] = self._reason(error, message, submission.spec)

    def _message(self, error: Exception, spec: str) -> str:
        """Return the message of an error that arose while the file `spec` was read or scored."""
        if isinstance(error, CellError):
            return self._loader.describe(error)
        if isinstance(error, _WORDED_ERRORS):
            return explain(error)
        detail = f"{type(error).__name__}: {error}"[:_LONGEST_DETAIL]
        return f"{spec} could not be read ({detail}). Check its values, or save it as plain CSV."

    def _reason(self, error: Exception, message: str, spec: str) -> str:
        """Return an error's `message` as the fault of the file `spec`, for its author to read.

        The truth fits other submissions, so it is not to blame. Nor is a row of it given away.
        """
        truth = self._arguments.truth
        if isinstance(error, UnknownLabelError) and error.owner == truth:
            return (
                f"{spec} has no column for the label {error.label!r:.60}. Give it one for each "
                "label, under that label's name."
            )
        if isinstance(error, NamedClassesError) and error.owner == truth:
            return (
                f"{spec} has one column of numbers, but the truth's classes have names. Send the "
                "name of each row's class, or a column of scores under each class's name."
            )
        if isinstance(error, CellError) and error.argument == truth:
            remedy = for_command(error.remedy)
            return f"{spec} does not fit a truth that has {error.found}. {remedy}"
        message = message.replace(ONLY_SOME_ROWS, "Give a prediction for each row.")
        if message.startswith(split_spec(spec).path):
            return message
        return f"{spec} cannot be scored as it is: {message}"
