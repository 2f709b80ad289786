"""Fine-tune a transformer classifier with transformers' Trainer."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import transformers

from textattack_detect._models import hub
from textattack_detect._models.acceleration import fast_matmul
from textattack_detect._models.encoder import Encoder
from textattack_detect._text import Text

Rows = Sequence[tuple[Text, Any]]
"""Texts, each with its class, or with a truth value for each label of a multi-label head."""


def fine_tune(
    encoder: Encoder,
    training: Rows,
    validation: Rows = (),
    *,
    epochs: int,
    batch: int,
    learning_rate: float,
    seed: int,
    scratch: Path | None = None,
) -> None:
    """Train the model in place. With `validation`, its best epoch is kept, by way of `scratch`."""
    with tempfile.TemporaryDirectory(dir=scratch) as checkpoints:
        checking = "epoch" if validation else "no"
        arguments = transformers.TrainingArguments(
            checkpoints,
            num_train_epochs=epochs,
            per_device_train_batch_size=batch,
            per_device_eval_batch_size=batch,
            learning_rate=learning_rate,
            seed=seed,
            group_by_length=True,
            eval_strategy=checking,
            save_strategy=checking,
            metric_for_best_model="loss" if validation else None,
            load_best_model_at_end=bool(validation),
            save_only_model=True,
            save_total_limit=1,
            prediction_loss_only=True,
            use_cpu=hub.device().type == "cpu",
            dataloader_pin_memory=False,
            disable_tqdm=True,
            report_to=[],
        )
        # On several GPUs the Trainer would multiply the batch, and so train another model.
        arguments._n_gpu = min(arguments.n_gpu, 1)
        trainer = transformers.Trainer(
            encoder.model,
            arguments,
            train_dataset=_features(encoder, training),
            eval_dataset=_features(encoder, validation) or None,
            processing_class=encoder.tokenizer,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        with fast_matmul(learning=True):
            trainer.train()
    encoder.model.eval()


def _features(encoder: Encoder, rows: Rows) -> list[dict[str, Any]]:
    tokens = encoder.tokens([text for text, _ in rows])
    return [
        {name: values[number] for name, values in tokens.items()} | {"label": label}
        for number, (_, label) in enumerate(rows)
    ]
