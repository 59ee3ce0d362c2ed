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


def one_epoch(model, inputs, truth, callback):
    """Return the logs of an epoch, with Keras's own validation."""
    fitted = model.fit(
        inputs, truth, validation_data=(inputs, truth), callbacks=[callback], verbose=0
    )
    return {key: values[0] for key, values in fitted.history.items()}


def softmax_problem(loss):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(10, activation="softmax")])
    model.compile("sgd", loss, metrics=["accuracy"])
    return model, random.normal(size=(64, 4)), np.eye(10)[random.integers(10, size=64)]


@pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")
@pytest.mark.parametrize(
    "loss",
    [
        "categorical_crossentropy",
        "CategoricalCrossentropy",
        "crossentropy",
        ["categorical_hinge"],
        keras.losses.categorical_focal_crossentropy,
        keras.losses.CategoricalCrossentropy(label_smoothing=0.1, name="mine"),
    ],
)
def test_a_categorical_loss_makes_the_task_multiclass(loss):
    model, inputs, truth = softmax_problem(loss)
    callback = MetricsCallback((inputs, truth), ["accuracy", "recall"], per_label=True)
    logs = one_epoch(model, inputs, truth, callback)
    is_right = model.predict_on_batch(inputs).argmax(axis=1) == truth.argmax(axis=1)
    assert logs["val_accuracy"] == pytest.approx(is_right.mean())
    assert logs["val_recall/3"] == pytest.approx(is_right[truth[:, 3] == 1].mean())
    assert callback.reading.startswith("multiclass: 64 rows")


def test_a_value_in_the_logs_is_not_replaced():
    model, inputs, truth = softmax_problem("categorical_crossentropy")
    callback = MetricsCallback((inputs, truth), ["accuracy"], task="multilabel")
    with pytest.warns(fm.ReadingWarning, match="val_accuracy already.*prefix") as caught:
        logs = [one_epoch(model, inputs, truth, callback) for _ in range(2)][-1]
    assert [warning.category for warning in caught].count(fm.ReadingWarning) == 1
    assert logs["val_accuracy"] == model.evaluate(inputs, truth, verbose=0)[1] < 0.5


@pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")
@pytest.mark.parametrize("head", ["ids", "one-hot", "binary"])
@pytest.mark.parametrize("masking", ["embedding", "layer", "subclass"])
def test_what_the_model_masks_is_left_out(masking, head):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    width = 1 if head == "binary" else 5
    is_real = np.arange(9) < random.integers(1, 6, (40, 1))
    inputs = random.integers(1, 20, (40, 9)) * is_real
    truth = random.integers(max(2, width), size=(40, 9)) * is_real
    if head == "one-hot":
        truth = np.eye(width)[truth] * is_real[..., None]
    if head == "binary":
        truth = truth[..., None]
    first = keras.layers.Embedding(20, 4, mask_zero=True)
    if masking == "layer":
        first = keras.layers.Masking()
        inputs = inputs[..., None].astype(np.float32)
    last = keras.layers.Dense(width, activation="sigmoid" if head == "binary" else "softmax")

    class Tagger(keras.Model):
        def __init__(self):
            super().__init__()
            self.first = first
            self.last = last

        def call(self, inputs):
            return self.last(self.first(inputs))

    model = Tagger() if masking == "subclass" else keras.Sequential([first, last])
    model.compile("sgd", "crossentropy", metrics=["accuracy"])
    callback = MetricsCallback(
        (inputs, truth), ["accuracy"], prefix="ours_", batch_size=16, label_axis=-1
    )
    logs = one_epoch(model, inputs, truth, callback)
    assert logs["ours_accuracy"] == pytest.approx(logs["val_accuracy"], rel=1e-5)
    assert f"{is_real.sum()} of 360 rows" in callback.reading
