"""A Lightning module whose inputs are its scores."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

from fastmetrics.torch import Metrics

NAMES = ["f1", "roc_auc", "precision@2", "log_loss"]


def problem():
    scores = torch.rand((64, 5), generator=torch.manual_seed(0))
    return scores + scores.flip(0) > 1.1, scores


def batches_of(truth, scores):
    return DataLoader(TensorDataset(truth, scores), 8)


def quiet_trainer(**options):
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return lightning.Trainer(accelerator="cpu", **dict.fromkeys(quiet, False), **options)


class Passing(lightning.LightningModule):
    """In odd epochs, it turns the scores round."""

    def __init__(self):
        super().__init__()
        self.weight, self.steps, self.epochs = torch.nn.Parameter(torch.ones(1)), [], []
        self.several, self.single = Metrics(NAMES, prefix="val_"), Metrics("roc_auc")
        self.training_f1 = Metrics("f1")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)

    def training_step(self, batch):
        self.training_f1(batch[1] * self.weight, batch[0])
        self.log("f1", self.training_f1, on_step=True, on_epoch=True)
        return self.weight.sum()

    def on_train_batch_end(self, *_):
        self.steps.append(self.trainer.callback_metrics["f1_step"].item())

    def validation_step(self, batch):
        truth, scores = batch[0], 1 - batch[1] if self.current_epoch % 2 else batch[1]
        self.several.update(scores, truth)
        self.single.update(scores, truth)
        self.log("single", self.single)

    def on_validation_epoch_end(self):
        self.log_dict(self.several.compute())
        self.several.reset()

    def on_train_epoch_end(self):
        self.epochs.append(
            {key: value.item() for key, value in self.trainer.callback_metrics.items()}
        )
