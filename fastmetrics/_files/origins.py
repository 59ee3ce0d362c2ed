"""Say where in a file each argument came from, for the reading of a report.

Every column of a file is then named as used, as a key or as not used, and every line that is no row
is counted. So a user sees a wrong guess even where nothing else doubts it.
"""

from dataclasses import replace

from fastmetrics._files.cells import counted, listed
from fastmetrics._files.file import TableFile
from fastmetrics._files.flags import SEPARATOR_NAMES
from fastmetrics._files.reading import INDEX, FileView, Reading, RowKey
from fastmetrics._inputs.findings import LABELS_ARE_ITEMS, Signs
from fastmetrics._inputs.matrix import Matrix, Origin

_COLUMNS_NAMED = 3
_TRUTH_HOLDS = {"classes": "classes", "lists": "lists of labels"}
_SCORES_HOLD = {"classes": "predicted classes", "lists": "lists of predicted labels"}


def with_origin_of_truth(
    matrix: Matrix, spec: str, reading: Reading, others: set[str], *, is_graded: bool
) -> Matrix:
    """Return the truth with its origin, and the notes that are not about the `others` files."""
    view = reading.views[spec]
    notes = tuple(text for text, about in reading.notes.items() if about not in others - {spec})
    holds = _TRUTH_HOLDS.get("lists" if view.cells == "long" else view.cells, "")
    if is_graded:
        holds = "grades"
    return replace(matrix, origin=Origin(f"truth from {_source(view)}", holds, notes))


def with_origin_of_scores(matrix: Matrix, spec: str, reading: Reading, signs: Signs) -> Matrix:
    """Return a model's scores with their origin, which says how their rows met the truth's."""
    view = reading.views[spec]
    notes = tuple(text for text, about in reading.notes.items() if about == spec)
    holds = _SCORES_HOLD.get(view.cells, "")
    if view.factors and view.key is None and reading.rows_matched_by == "key":
        pairing = "joined on the key"
    elif view.cells == "long":
        pairing = "joined on the key"
        if len(view.columns) == 2:
            holds = _SCORES_HOLD["lists"]
        elif view.holds_ranks:
            holds = "ranks, of which the lowest is best"
    elif reading.rows_matched_by == "key" and view.key is not None:
        pairing = f"joined on {_key_name(view.key)}"
    else:
        pairing = "row by row"
    if view.factors and matrix.origin is not None:
        pairing += f"; {matrix.origin.source}"
    if view.ranks_items:
        signs |= {LABELS_ARE_ITEMS}
    source = f"scores from {_source(view)}, {pairing}"
    return replace(matrix, origin=Origin(source, holds, notes, signs=signs))


def with_origin_of_weights(matrix: Matrix, view: FileView) -> Matrix:
    """Return weights with their origin. The file's other columns have other uses."""
    return replace(matrix, origin=Origin(f"weights from {_used(view)}"))


def _source(view: FileView) -> str:
    """Name a file and its columns that are used, and in brackets what is not."""
    if view.factors:
        queries, items = view.factors
        return f"the queries in {_source(queries)} and the items in {_source(items)}"
    file = view.file
    asides = []
    if isinstance(file, TableFile):
        keys = [key for key in (view.key, view.index) if key]
        used = {*view.columns, *file.index, *(column for key in keys for column in key.columns)}
        if view.of_queries is not None:
            used.add(view.of_queries)
            asides.append(f"queries in {_columns(view, [view.of_queries])}")
        unused = [column for column in range(file.width) if column not in used]
        if unused:
            asides.append(f"not {_columns(view, unused)}")
        if skipped := file.store.skipped_lines(file):
            asides.append(f"{counted(skipped, 'line')} skipped")
    if view.is_split and view.label_separator:
        asides.append(f"cells split at each {SEPARATOR_NAMES[view.label_separator]}")
    if file.unused_members:
        asides.append(f"not {listed(file.unused_members, _COLUMNS_NAMED)}")
    if asides:
        return f"{_used(view)} ({', '.join(asides)})"
    return _used(view)


def _used(view: FileView) -> str:
    """Name a file, and the columns of it that hold values unless it has nothing else."""
    file = view.file
    if view.cells == "long":
        roles = zip(("key", "label", "value"), view.columns, strict=False)
        parts = ", ".join(f"{role} {_columns(view, [column])}" for role, column in roles)
        return f"{file.path} with {parts}"
    if file.member is not None:
        return f"{file.member!r:.60} of {file.path}"
    if not isinstance(file, TableFile) or (not file.names and len(view.columns) == file.width):
        return file.path
    return f"{_columns(view, list(view.columns))} of {file.path}"


def _columns(view: FileView, columns: list[int]) -> str:
    """Name a few columns, or the first and the last of many that are side by side."""
    names = view.file.names
    is_range = len(columns) > _COLUMNS_NAMED and columns == list(range(columns[0], columns[-1] + 1))
    shown = [columns[0], columns[-1]] if is_range else columns[:_COLUMNS_NAMED]
    texts = [f"{names[column] or INDEX!r:.60}" if names else str(column) for column in shown]
    if is_range:
        return f"the {len(columns):,} columns {texts[0]} to {texts[1]}"
    text = ", ".join(texts)
    if len(columns) > len(shown):
        text += f" and {len(columns) - len(shown):,} more"
    if names:
        return text
    noun = "column" if len(columns) == 1 else "columns"
    return f"{noun} {text}"


def _key_name(key: RowKey) -> str:
    if key.name is None:
        return f"column {key.columns[0]}"
    return f"{key.name!r:.60}" if key.name else "the index"
