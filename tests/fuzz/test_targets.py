"""The fuzzer's targets, on inputs that once broke them and on seeded mutations."""

import numpy as np
import pytest

from tests.fuzz.targets import SEEDS, checkpoint, info, label_scores

EDITS = """
560618fb2d7128 3b6a71d8f19e7d 14d6700c28dc77 1d66ff0ba4e509 0c3dc62e 7036f5cf 50fd7d32 6955c985
b8a5dc61 e512e13c ab5e2def e575aac3 8d8427ed fd85ed68 785117c4
"""
FOUND = {
    checkpoint: [bytes.fromhex(edits) for edits in EDITS.split()],
    info: [],
    label_scores: [
        b".25 0:nf\r\n1:nan:n:\n1 2\x0c:nan\r\n2:7 2\r\n",
        b"# a 2<\n\r\r::1nan:5 07 \r\x0b",
    ],
}


def mutations(seeds, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        data = bytearray(seeds[random.integers(len(seeds))])
        for _ in range(random.integers(1, 4)):
            at = random.integers(len(data) + 1)
            new = random.bytes(1) if random.random() < 0.5 else data[random.integers(at + 1) :][:2]
            data[at : at + random.integers(3)] = new
        yield bytes(data)


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_any_bytes_give_a_result_or_a_refusal(target, tmp_path):
    for data in (*SEEDS[target], *FOUND[target], *mutations(SEEDS[target], 150)):
        try:
            target(data, tmp_path)
        except Exception as error:
            error.add_note(f"The input was {data!r}.")
            raise
