"""Which quotes in a text file enclose a field, and which are just text."""

import re

from fastmetrics._files.source import Source

# Stands for a quote that is text, until the line has been split.
_HIDDEN = b"\x01"
_QUOTED = re.compile(rb'(?<![^,;\t|\n])"[^"]*+(?:""[^"]*+)*+"')
_BETWEEN_TABS = re.compile(rb'(?<![^\t\n]) *+"[^"]*+(?:""[^"]*+)*+"(?= *[\t\n])')
_WITHIN_A_FIELD = re.compile(rb'(?<![^\t\n])"[^"\t\n]*+"(?=[\t\n])')
_NEXT_QUOTE = re.compile(_BETWEEN_TABS.pattern + b'|"')
_SAMPLED_BYTES, _SAMPLED_LINES = 1 << 20, 50


def shown(text: str) -> str:
    return text.replace(_HIDDEN.decode(), '"')


def tabs_in_a_row(source: Source) -> int | None:
    """None unless the file is tab-separated."""
    lines = [line for line in source.head(_SAMPLED_BYTES).splitlines()[:_SAMPLED_LINES] if line]
    tabbed = [line for line in lines if b"\t" in line]
    if source.suffix == ".tsv" and lines and not tabbed:
        return None if re.search(rb'[,;|]|" "', lines[0]) else 0
    usual = tabbed and 2 * len(tabbed) >= len(lines) and not re.search(rb'[,; ]"', tabbed[0])
    return tabbed[0].count(b"\t") if usual or (tabbed and source.suffix == ".tsv") else None


def one_row_a_line(chunk: bytes, source: Source) -> bytes:
    """A line break within a quoted field becomes a space, and other quotes are hidden."""
    if source.quotes is False:
        return chunk.replace(b'"', _HIDDEN)
    if source.quotes is None and (tabs := tabs_in_a_row(source)) is not None:
        return _between_tabs(chunk, tabs) if b'"' in _WITHIN_A_FIELD.sub(b"", chunk) else chunk
    if any(line.count(b'"') % 2 for line in chunk.split(b"\n")):
        return _QUOTED.sub(lambda field: field[0].replace(b"\n", b" "), chunk)
    return chunk


def _between_tabs(chunk: bytes, tabs: int) -> bytes:
    """Most writers of such files quote nothing. So a quote is text if its line is a whole row."""
    pieces, done = list[bytes](), 0
    while found := _NEXT_QUOTE.search(chunk, done):
        field, (start, stop) = found[0], found.span()
        if field != b'"' and (b"\t" if tabs else b"\n") in field:
            lines = chunk[chunk.rfind(b"\n", 0, start) + 1 : chunk.index(b"\n", stop)].split(b"\n")
            whole_rows = sum(line.count(b"\t") == tabs for line in lines)
            if whole_rows >= min(2, len(lines)):
                field, start = b'"', chunk.index(b'"', start)
        pieces += chunk[done:start], _HIDDEN if field == b'"' else field.replace(b"\n", b" ")
        done = start + len(field)
    return b"".join([*pieces, chunk[done:]])
