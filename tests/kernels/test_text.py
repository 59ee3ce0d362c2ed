import numpy as np
import pytest

from fastmetrics._inputs.text import number_text


@pytest.mark.parametrize("distinct", [1, 7, 8, 9, 500])
@pytest.mark.parametrize("room", [8, 1024])
def test_equal_strings_get_one_code_also_when_the_table_overflows(distinct, room, monkeypatch):
    monkeypatch.setattr("fastmetrics._inputs.text._HASHED", room)
    words = np.array(["", *("é" * (n % 5) + str(n) for n in range(1, distinct))])
    text = np.random.default_rng(0).permutation(np.tile(words, 3))
    codes, values = number_text(text)
    assert sorted(values) == sorted(words)
    assert values[codes].tolist() == text.tolist()
