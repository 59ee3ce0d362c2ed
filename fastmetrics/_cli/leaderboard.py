"""Score submissions one at a time, keeping only each one's values on the shared resamples."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastmetrics._api.uncertainty import check_comparable
from fastmetrics._cli.job import Loader
from fastmetrics._cli.messages import explain
from fastmetrics._cli.uncertainty import Spreads, Uncertainty, batch_of, read_group_column
from fastmetrics._engine.metric import Metrics
from fastmetrics._engine.slices import measure_groups
from fastmetrics._families.catalog import plan_for
from fastmetrics._families.counts.views import ClassesSoFar
from fastmetrics._inputs.batch import Batch
from fastmetrics._inputs.groups import Groups


@dataclass
class Entry:
    layout: tuple[Any, ...]  # its task and labels, when it is read alone
    spreads: list[Spreads]  # of all the rows, and then of each group
    class_counts: list[int]


class Leaderboard:
    def __init__(
        self,
        arguments: argparse.Namespace,
        loader: Loader,
        uncertainty: Uncertainty,
        names: Metrics,
    ) -> None:
        self._arguments, self._loader, self._uncertainty, self._names = (
            arguments,
            loader,
            uncertainty,
            names,
        )
        self._classes = ClassesSoFar()
        self.entries: dict[str, Entry] = {}
        self.failures: dict[str, str] = {}
        self.readings: dict[str, Any] = {"files": {}}
        self.groups: Groups | None = None
        self.task, self.rows = "", 0
        loader.keep_truth_open()

    def score(self) -> None:
        files = list(dict.fromkeys(self._arguments.scores))
        is_joint = not self._score_each_alone(files)
        if is_joint:  # all are matched at once, which gives them the labels that any of them has
            files = self._that_fit_together() if self._arguments.keep_going else files
            self._classes = ClassesSoFar()
            with self._loader.placing_errors():
                batches = [batch_of(job) for job in self._loader.load(files)]
            check_comparable(batches)
            jointly = dict(zip(files, batches, strict=True))
            self.entries = {file: self._entry(batch) for file, batch in jointly.items()}
        final = list(self.entries.values())[-1].class_counts
        if final and (extra := final[0] - self._classes.fewest) > 0:
            self._loader.remark(
                f"Averages cover the same classes for all models, {extra:,} of which only some "
                "predict."
            )
        if any(metric.per_label for metric in self._names.values()):
            for file in [
                file for file, entry in self.entries.items() if entry.class_counts != final
            ]:
                self.entries[file] = self._entry(jointly[file] if is_joint else self._batch(file))

    def _score_each_alone(self, files: Sequence[str]) -> bool:
        """Whether that gave them all the same labels."""
        keeps_going, layouts = self._arguments.keep_going, set[tuple[Any, ...]]()
        for file in files:
            try:
                batch = self._batch(file)
                layouts.add(self._layout(batch))
                if len(layouts) > 1 and not keeps_going:
                    return False
                self.entries[file] = self._entry(batch)
            except (ValueError, OSError, MemoryError) as error:
                if not keeps_going:
                    return False  # it may yet be read beside the others
                self.failures[file] = explain(error)
            self._loader.forget(file)
        if not self.entries:
            raise ValueError(f"No submission can be scored. {next(iter(self.failures.values()))}")
        return len({entry.layout for entry in self.entries.values()}) == 1

    def _batch(self, file: str) -> Batch:
        with self._loader.placing_errors():
            (job,) = self._loader.load([file])
            batch = batch_of(job)
        self._loader.check_row_order(file)
        return batch

    def _layout(self, batch: Batch) -> tuple[Any, ...]:
        plan = plan_for(self._names, batch.options)
        if (
            batch.options.label_names
            and batch.scores.sparse
            and all(s.reads_only_choices and s.reads_scores for s in plan)
        ):
            return batch.task, batch.truth.rows  # other models' labels would change nothing
        return batch.task, batch.truth.rows, batch.labels, hash(batch.label_names)

    def _entry(self, batch: Batch) -> Entry:
        arguments, names, uncertainty = self._arguments, self._names, self._uncertainty
        self._classes.next_model()
        with self._loader.placing_errors():
            spreads = [uncertainty.spreads(batch, names, together=self._classes)]
            if arguments.by:
                self.groups = self.groups or read_group_column(self._loader, arguments.by, batch)
                states = measure_groups(batch, plan_for(names, batch.options), self.groups)
                spreads += uncertainty.spreads_by_group(
                    batch, names, self.groups, [*states.values()], self._classes
                )
        self.task, self.rows = batch.task, batch.truth.rows
        if arguments.html:
            found = self._loader.decisions(batch.task, batch.labels)
            self.readings = found | {"files": self.readings["files"] | found["files"]}
        return Entry(self._layout(batch), spreads, self._classes.sizes)

    def _that_fit_together(self) -> list[str]:
        """Those with the commonest labels, and any that can be read beside them."""
        usual = Counter(entry.layout for entry in self.entries.values()).most_common(1)[0][0]
        example = next(file for file, entry in self.entries.items() if entry.layout == usual)
        for file in [file for file, entry in self.entries.items() if entry.layout != usual]:
            try:
                check_comparable([batch_of(job) for job in self._loader.load([example, file])])
            except ValueError as error:
                self.failures[file] = explain(error)
        return [file for file in self.entries if file not in self.failures]
