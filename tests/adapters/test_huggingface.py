import numpy as np
import pytest
import torch
import transformers

import fastmetrics as fm
from fastmetrics.huggingface import compute_metrics
from tests.support import assert_values

TINY = {"vocab_size": 30, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def evaluated(model, rows, folder, computing, in_batches, **options):
    arguments = transformers.TrainingArguments(
        folder,
        per_device_eval_batch_size=4,
        batch_eval_metrics=in_batches,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        model, arguments, eval_dataset=rows, compute_metrics=computing, **options
    )
    first, again = ({key[5:]: value for key, value in trainer.evaluate().items()} for _ in range(2))
    assert first["accuracy"] == again["accuracy"]
    return again


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("job", ["sequences", "label sets", "tokens", "token ids"])
def test_a_trainer(job, in_batches, tmp_path):
    torch.manual_seed(0)
    kind = (
        transformers.BertForTokenClassification
        if "token" in job
        else transformers.BertForSequenceClassification
    )
    model = kind(
        transformers.BertConfig(**TINY, intermediate_size=8, num_labels=3, initializer_range=1.0)
    ).eval()
    rows, truth, logits = [], [], []
    for length in 5, 9, 7:  # of the sequences of each batch
        ids, labels = torch.randint(30, (4, length)), torch.randint(3, (4, length))
        labels = {"sequences": labels[:, 0], "label sets": (labels[:, :3] > 0).float()}.get(
            job, labels.masked_fill(ids < 6, -100)
        )
        rows += [
            {"input_ids": one, "labels": label} for one, label in zip(ids, labels, strict=True)
        ]
        truth.append(labels if job == "label sets" else labels.flatten())
        logits.append(model(ids).logits.reshape(-1, 3))
    names = ["accuracy", "f1_macro", *["roc_auc", "log_loss"] * (job != "token ids")]
    expected = fm.evaluate(
        torch.cat(truth), torch.cat(logits), names, from_logits=True, ignore_index=-100
    )
    reducing = (lambda logits, _: logits.argmax(-1)) if job == "token ids" else None
    found = evaluated(
        model,
        rows,
        tmp_path,
        compute_metrics(names),
        in_batches,
        preprocess_logits_for_metrics=reducing,
    )
    assert_values({name: found[name] for name in names}, expected, 1e-6)


def test_a_real_language_model_beside_its_own_loss(tmp_path):
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    except OSError:
        pytest.skip("distilbert/distilgpt2 cannot be had")
    text = (
        "The river rose in the night, and by the morning the road to the town was under water. " * 3
    )
    ids = tokenizer(text, return_tensors="pt").input_ids
    with torch.no_grad():
        output = model(ids, labels=ids)
    hits = (output.logits[0, :-1].topk(5).indices == ids[0, 1:, None]).any(dim=1).double().mean()
    computing = compute_metrics(["accuracy", "perplexity", "hit@5"], shift_labels=True)
    found = evaluated(model, [{"input_ids": ids[0], "labels": ids[0]}], tmp_path, computing, True)
    assert found["perplexity"] == pytest.approx(output.loss.exp().item(), rel=1e-4)
    assert found["hit@5"] == hits.item()
    with pytest.warns(UserWarning, match="shift_labels=True"):
        compute_metrics(["perplexity"])((output.logits, ids))


def test_a_refused_batch_leaves_nothing_for_the_next_evaluation():
    computing, logits = compute_metrics(["accuracy"]), np.eye(2)
    computing((logits, np.array([1, 0])), compute_result=False)
    with pytest.raises(ValueError, match="has 5 at row 0"):
        computing((logits, np.array([5, 0])), compute_result=False)
    assert computing((logits, np.array([0, 1]))) == {"accuracy": 1.0}
