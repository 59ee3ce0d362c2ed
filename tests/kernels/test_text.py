import numpy as np
import pytest

from fastmetrics._inputs.frames import number_text
from tests.support import constants


@pytest.mark.parametrize("distinct", [1, 7, 8, 9, 500])
@pytest.mark.parametrize("room", [8, 1024])
def test_equal_strings_get_one_code_also_when_the_table_overflows(distinct, room):
    words = np.array(["", *("é" * (n % 5) + str(n) for n in range(1, distinct))])
    text = np.random.default_rng(0).permutation(np.tile(words, 3))
    with constants(_HASHED=room):
        codes, values = number_text(text)
    assert sorted(values) == sorted(words)
    assert values[codes].tolist() == text.tolist()
