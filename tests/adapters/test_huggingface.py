import numpy as np
import pytest
import torch
import transformers
from seqeval import metrics as seqeval

import fastmetrics as fm
from fastmetrics.huggingface import compute_metrics
from tests.support import assert_values

pytestmark = pytest.mark.filterwarnings("error::fastmetrics.ReadingWarning")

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


def same_rows(ids, labels):
    return [{"input_ids": one, "labels": label} for one, label in zip(ids, labels, strict=True)]


def trainer_of(model, rows, folder, computing, preprocess=None, **arguments):
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    return transformers.Trainer(
        model,
        transformers.TrainingArguments(folder, per_device_eval_batch_size=8, **quiet, **arguments),
        eval_dataset=rows,
        compute_metrics=computing,
        preprocess_logits_for_metrics=preprocess,
    )


def tagger(kind=transformers.BertForSequenceClassification, labels=3, spread=1.0):
    config = transformers.BertConfig(
        **TINY, intermediate_size=8, num_labels=labels, initializer_range=spread
    )
    return kind(config).eval()


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("preprocess", [None, lambda logits, _: logits.argmax(-1)])
def test_entities(preprocess, in_batches, tmp_path):
    torch.manual_seed(0)
    model = tagger(transformers.BertForTokenClassification)
    tags = ["O", "B-PER", "I-PER"]
    rows, truth, guesses = [], [], []
    for length in 5, 9:  # of the sequences of each batch
        ids = torch.randint(30, (8, length))
        labels = torch.randint(3, (8, length)).masked_fill(ids < 6, -100)
        rows += same_rows(ids, labels)
        for true, guess in zip(labels, model(ids).logits.argmax(-1), strict=True):
            truth.append([tags[id_] for id_ in true[true >= 0]])
            guesses.append([tags[id_] for id_ in guess[true >= 0]])
    computing = compute_metrics(["entity_f1"], label_names=dict(enumerate(tags)))
    trainer = trainer_of(
        model, rows, tmp_path, computing, preprocess, batch_eval_metrics=in_batches
    )
    assert trainer.evaluate()["eval_entity_f1"] == pytest.approx(seqeval.f1_score(truth, guesses))


def perfect_label_sets():
    """Return a model, and rows whose labels are its own decisions."""
    torch.manual_seed(0)
    model = tagger()
    ids = torch.randint(30, (24, 5))
    return model, same_rows(ids, (model(ids).logits > 0).float())


@pytest.mark.parametrize("in_batches", [False, True])
@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float32])
def test_decisions_are_not_logits(dtype, in_batches, tmp_path):
    trainer = trainer_of(
        *perfect_label_sets(),
        tmp_path,
        compute_metrics(["accuracy"]),
        lambda logits, _: (logits > 0).to(dtype),
        batch_eval_metrics=in_batches,
    )
    assert trainer.evaluate()["eval_accuracy"] == 1


def test_probabilities_are_doubted_once_and_the_advice_is_right(tmp_path):
    computing = compute_metrics(["accuracy"])
    trainer = trainer_of(*perfect_label_sets(), tmp_path, computing, lambda x, _: x.sigmoid())
    with pytest.warns(fm.ReadingWarning, match="pass from_logits=False"):
        trainer.evaluate()
    trainer.evaluate()
    assert "from_logits=False" in computing.report.notes[0]
    trainer.compute_metrics = compute_metrics(["accuracy"], from_logits=False)
    assert trainer.evaluate()["eval_accuracy"] == 1


@pytest.mark.parametrize(
    ("labels", "dtype", "options"),
    [
        ([0, 1, 0, 0], int, {"task": "binary"}),
        ([0, 1, 0, 0], bool, {}),
        ([0, 1, 0, 0], float, {}),
        ([0, 0, 0, 0], float, {}),
        ([[0, 1], [0, -100]], int, {"task": "binary"}),
        ([[[0, 1], [0, 0]]], bool, {"task": "binary"}),
        (np.eye(3, dtype=int), int, {"task": "multilabel"}),
        ([[0, 2, 1], [3, 0, -100]], float, {}),
    ],
)
def test_predictions_that_equal_the_labels_are_right(labels, dtype, options):
    labels = np.array(labels)
    assert compute_metrics(["accuracy"], **options)((labels.astype(dtype), labels)) == {
        "accuracy": 1
    }


def test_a_head_of_zeros_gives_logits():
    found = compute_metrics(["log_loss"])((np.zeros((4, 3)), np.eye(4, 3)))
    assert found["log_loss"] == pytest.approx(np.log(2))


@pytest.mark.parametrize("labels", [1, 2, 3])
def test_untrained_models_raise_no_doubt(labels):
    for seed in range(12):
        torch.manual_seed(seed)
        ids = torch.randint(30, (200, 12))
        truth = torch.randint(max(2, labels), (200, 12))
        with torch.no_grad():
            logits = tagger(labels=labels, spread=0.02)(ids).logits
            tagging = tagger(transformers.BertForTokenClassification, max(2, labels), 0.02)
            tags = tagging(ids).logits.argmax(-1)
        compute_metrics(["accuracy"])((logits, truth[:, 0]))
        truth[:, 6:] = 0
        compute_metrics(["accuracy"], task="multiclass")((tags, truth))


def test_the_low_probabilities_of_a_rare_label_are_doubted():
    random = np.random.default_rng(0)
    chances = random.exponential(0.02, 500)
    with pytest.warns(fm.ReadingWarning, match="from_logits=False"):
        compute_metrics(["accuracy"])((chances, random.random(500) < chances))


def test_the_ids_of_a_causal_model_are_doubted():
    labels = np.random.default_rng(0).integers(2, 30, (8, 20))
    labels[:, 8:] = 0
    ids = np.roll(labels, -1, axis=1)
    with pytest.warns(fm.ReadingWarning, match="shift_labels=True"):
        compute_metrics(["accuracy"])((ids, labels))
    computing = compute_metrics(["accuracy"], shift_labels=True)
    assert computing((ids, labels)) == {"accuracy": 1}
    assert "next position's label" in computing.reading
    compute_metrics(["accuracy"], shift_labels=False)((ids, labels))
    assert compute_metrics(["accuracy"])((labels, labels)) == {"accuracy": 1}


def test_generated_sequences_are_doubted_and_the_advice_is_right(tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=60, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    model.generation_config.update(no_repeat_ngram_size=1, min_length=7, max_length=16)
    ids = torch.randint(2, 60, (16, 5))
    labels = model.generate(ids)[:, 1:7].contiguous()

    def accuracy(**options):
        arguments = transformers.Seq2SeqTrainingArguments(
            tmp_path, predict_with_generate=True, use_cpu=True, report_to=[], disable_tqdm=True
        )
        trainer = transformers.Seq2SeqTrainer(
            model,
            arguments,
            eval_dataset=same_rows(ids, labels),
            compute_metrics=compute_metrics(["accuracy"], **options),
        )
        return trainer.evaluate()["eval_accuracy"]

    with pytest.warns(fm.ReadingWarning, match=r"shifted.*shift_labels=-1.*ignore_index"):
        assert accuracy() < 1
    assert accuracy(shift_labels=-1, ignore_index=[-100, config.pad_token_id]) == 1


def test_the_reading_says_that_two_logits_are_two_classes():
    computing = compute_metrics(["f1"])
    assert computing.reading is None
    found = computing((np.array([[2.0, -1], [3, 0], [0, 1]]), np.array([0, 1, 1])))
    assert found["f1"] == pytest.approx(2 / 3)
    assert "both classes" in computing.reading


@pytest.mark.parametrize("keeps_loader", [False, True])
def test_an_interrupted_evaluation_is_forgotten(keeps_loader, tmp_path):
    class Interrupting(transformers.TrainerCallback):
        steps = 0

        def on_prediction_step(self, *_, **__):
            self.steps += 1
            if self.steps in (3, 5):
                raise KeyboardInterrupt

    computing = compute_metrics(["accuracy"])
    trainer = trainer_of(*perfect_label_sets(), tmp_path, computing, batch_eval_metrics=True)
    trainer.add_callback(Interrupting())
    if keeps_loader:  # as with persistent workers
        loader = trainer.get_eval_dataloader()
        trainer.get_eval_dataloader = lambda *_: loader
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            trainer.evaluate()
    trainer.evaluate()
    assert computing.reading.startswith("multilabel: 24 rows")


@pytest.mark.parametrize(
    "arguments", [{}, {"batch_eval_metrics": True}, {"eval_do_concat_batches": False}]
)
def test_a_mixture_of_experts_whose_outputs_start_with_a_loss(arguments, tmp_path):
    torch.manual_seed(0)
    config = transformers.MixtralConfig(
        **TINY, intermediate_size=8, num_key_value_heads=1, output_router_logits=True
    )
    model = transformers.MixtralForCausalLM(config).eval()
    ids = [*torch.randint(30, (8, 5)), *torch.randint(30, (3, 7))]
    with torch.no_grad():
        logits = torch.cat([model(one[None]).logits[0, :-1] for one in ids])
    loss = torch.nn.functional.cross_entropy(logits, torch.cat([one[1:] for one in ids]))
    computing = compute_metrics(["log_loss"], shift_labels=True)
    trainer = trainer_of(model, same_rows(ids, ids), tmp_path, computing, **arguments)
    found = trainer.evaluate(ignore_keys=["cache", "past_key_values"])
    assert found["eval_log_loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert "item 1" in computing.reading


def test_the_first_batch_decides_for_later_ones_of_only_0_and_1():
    computing = compute_metrics(["accuracy"])
    computing((np.array([[2, 0]]), np.array([[2, 1]])), compute_result=False)
    assert computing((np.eye(2, dtype=int), np.eye(2, dtype=int))) == {"accuracy": 5 / 6}


def test_each_labels_value():
    batch = np.array([[2.0, 0, -1], [2, 0, -1], [0, 2, -1], [-1, 0, 2]]), np.array([0, 1, 1, 2])
    names = {0: "cat", 1: "dog", 2: "owl"}
    found = compute_metrics(["recall_macro"], per_label=True, label_names=names)(batch)
    assert found == pytest.approx(
        {"recall_macro": 2.5 / 3, "recall/cat": 1, "recall/dog": 0.5, "recall/owl": 1}
    )
    found = compute_metrics(["recall_macro"], per_label=True, labels=[1])(batch)
    assert found == {"recall_macro": 0.5, "recall/1": 0.5}
    assert "f1/2" in compute_metrics(per_label=True)(batch)
    with pytest.raises(ValueError, match="a value for each label"):
        compute_metrics(["hit@2"], per_label=True)
