"""Read files of truth and scores as matrices that give a block of rows at a time.

`reader.Reader` is the way in. It takes four steps, and records each decision in `reading`:

1. `formats` opens each path as one of the three kinds of `file`. The formats themselves are in
   `binary`, `parquet`, `text_tables` (with `lines` and `layout`), `label_lines` and `json_lines`.
2. `reading` chooses the columns that hold values, apart from keys and remarks. `score_columns`
   and `direction` check that those of a model are its scores.
3. `rows` pairs the rows of the files, by position or by key.
4. `matching`, or `long` for tables with a line for each cell, builds the one label space, and gives
   the truth and the scores their columns. `label_columns`, `more_truth` and `label_values` find
   their labels in that space, which `matched` holds.

`origins` then puts the decisions into words, which the matrices carry into a report's reading.
"""
