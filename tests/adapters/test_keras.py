import keras
import numpy as np
import pytest
import torch

import fastmetrics as fm
from fastmetrics.keras import MetricsCallback


class Batches(keras.utils.PyDataset):
    def __init__(self, *arrays):
        super().__init__()
        self.arrays = arrays

    def __len__(self):
        return 3

    def __getitem__(self, number):
        return tuple(array[number::3] for array in self.arrays)


def loader(*arrays):
    return torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(*map(torch.tensor, arrays)), 16
    )


@pytest.mark.parametrize("form", [lambda *arrays: arrays, Batches, loader])
def test_other_callbacks_watch_its_values(form, tmp_path):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(50, 4)).astype(np.float32), random.random(50)
    truth = (inputs[:, :3] > 0).astype(np.float32)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    model.compile(keras.optimizers.SGD(1.0), keras.losses.BinaryCrossentropy(from_logits=True))
    # The validation truth is the opposite, so that the first epoch is the best.
    watched, path = {"monitor": "val_roc_auc", "mode": "max"}, tmp_path / "best.weights.h5"
    callbacks = [
        MetricsCallback(
            form(inputs, 1 - truth, weights),
            ["roc_auc", "f1_macro"],
            from_logits=True,
            batch_size=16,
        ),
        keras.callbacks.EarlyStopping(**watched, patience=1),
        keras.callbacks.ModelCheckpoint(
            path, **watched, save_best_only=True, save_weights_only=True
        ),
    ]
    history = model.fit(inputs, truth, epochs=9, callbacks=callbacks, verbose=0).history
    assert len(history["val_roc_auc"]) == 2
    for epoch in 1, 0:
        logits = model.predict_on_batch(inputs)
        report = fm.evaluate(
            1 - truth, logits, ["roc_auc", "f1_macro"], from_logits=True, sample_weight=weights
        )
        assert {name: history[f"val_{name}"][epoch] for name in report} == pytest.approx(
            dict(report)
        )
        model.load_weights(path)


def test_data_that_would_run_out_is_refused():
    with pytest.raises(TypeError, match="iterator"):
        MetricsCallback(iter([]))
