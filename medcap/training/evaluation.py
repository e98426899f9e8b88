"""The validation, test and prediction steps that every LightningModule shares, and their torchmetrics F1."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torchmetrics import Metric

from medcap.contracts import Answer, Prediction, Record, Truth
from medcap.features.examples import Examples
from medcap.inference.checkpoint import CheckpointMeta
from medcap.inference.model import Model
from medcap.inference.predictor import Predictor
from medcap.models.cpu_kernels import inferring
from medcap.scoring import ScoreRules, per_image
from medcap.scoring.unknowns import without_unknown
from medcap.targets import score_called
from medcap.training.batches import Batch, EvaluationBatch


class ConceptF1(Metric):
    """Each image's F1 between two sets of concepts, averaged over images, not over concepts.

    `skip_empty` leaves out images with no true concept. Otherwise they score 1 for an empty answer, else 0.
    """

    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    total: Tensor
    images: Tensor

    def __init__(self, skip_empty: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.skip_empty = skip_empty
        self.add_state("total", torch.zeros((), dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("images", torch.zeros((), dtype=torch.long), dist_reduce_fx="sum")

    def update(self, predicted: Sequence[Answer], truth: Sequence[Truth]) -> None:
        if truth:
            scores = torch.from_numpy(per_image("f1", truth, predicted, skip_empty=self.skip_empty))
            self.total += float(scores.nansum())
            self.images += int(scores.isfinite().sum())

    def compute(self) -> Tensor:
        return self.total / self.images


class Predictions(list[Prediction]):
    """A batch's predictions. They hold no tensor, and `to` keeps Lightning from searching them for one."""

    def to(self, *unused: Any, **ignored: Any) -> "Predictions":
        return self


class EvaluatingModule(LightningModule):
    """Predicts as `evaluate` does, free-running and in full precision, and logs the scores."""

    def __init__(self, predictor: Predictor, score: str, rules: ScoreRules) -> None:
        super().__init__()
        self.predictor, self.score, self.rules = predictor, score, rules
        self.meta = CheckpointMeta()
        self.f1 = ConceptF1() if predictor.targets.rates_labels else None
        self._answers: dict[int, Prediction] = {}
        self._batch_size = 1

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if not isinstance(batch, Batch):
            self._batch_size = max(1, len(batch))
            return batch
        self._batch_size = len(batch.ids)
        inputs = {kind: tensor.to(device, non_blocking=True) for kind, tensor in batch.inputs.items()}
        ids, lengths = (tensor.to(device, non_blocking=True) for tensor in (batch.ids, batch.lengths))
        extras = batch.extras and {
            key: tensor.to(device, non_blocking=True) for key, tensor in batch.extras.items()
        }
        return batch._replace(inputs=inputs, ids=ids, lengths=lengths, extras=extras)

    def log(
        self, name: str, value: Any, *arguments: Any, batch_size: int | None = None, **options: Any
    ) -> None:
        """Lightning's `log`, given the batch's size, which it cannot infer from medcap's batches."""
        super().log(name, value, *arguments, batch_size=batch_size or self._batch_size, **options)  # type: ignore[misc]

    def log_exactly(self, values: Mapping[str, float], **options: Any) -> None:
        """Log numbers in double precision, so that a logged score equals the one in `metrics.json`."""
        numbers = torch.tensor(list(values.values()), dtype=torch.float64).to(self.device, non_blocking=True)
        self.log_dict(dict(zip(values, numbers, strict=True)), **options)

    def predict_step(self, batch: EvaluationBatch, batch_idx: int = 0) -> list[Prediction]:
        with inferring(self.predictor):
            found = [one for features in batch.examples for one in self.predictor.predict(features)]
        pairs, model = zip(batch.examples.records, found, strict=True), Model(self.predictor, self.meta)
        return Predictions(model.named(replace(prediction, id=record.id)) for record, prediction in pairs)

    def validation_step(self, batch: EvaluationBatch, batch_idx: int = 0) -> None:
        answers = self.predict_step(batch)
        if not score_called(self.score).needs_confidences:  # A large split's would fill the memory.
            answers = [Prediction("", p.concepts, p.caption, values=p.values) for p in answers]
        self._answers.update(zip(batch, answers, strict=True))
        if self.f1 is not None:
            self.f1.skip_empty = batch.examples.skip_empty
            pairs = [
                (r, p.answer)
                for r, p in zip(batch.examples.records, answers, strict=True)
                if r.concepts is not None
            ]
            self.f1.update(
                [without_unknown(said, r.unknown) for r, said in pairs], [r.concepts or () for r, _ in pairs]
            )

    test_step = validation_step

    def on_test_epoch_end(self) -> None:
        self.log_scores("test", self.trainer.test_dataloaders.examples)  # type: ignore[union-attr]

    def log_scores(self, split: str, examples: Examples) -> dict[str, float]:
        """Score the answers of all ranks, log the scores as `SPLIT/NAME`, and start afresh."""
        found = dict(sorted(pair for share in examples.world.gather(self._answers) for pair in share.items()))
        answers, records = list(found.values()), examples.subset(list(found)).records
        kinds = {(p.caption, frozenset(p.concepts or ()), *p.values.values()) for p in answers}
        row = {"distinct": len(kinds) / len(answers)}
        if self.f1 is not None:
            sizes = [len(prediction.answer) for prediction in answers]
            row |= {"f1": float(self.f1.compute()), "concepts_mean": sum(sizes) / len(sizes)}
            row |= {"concepts_min": min(sizes), "concepts_max": max(sizes)}
        targets = self.predictor.targets.under(
            examples.skip_empty, replace(self.rules, device=str(self.device))
        )
        targets = replace(
            targets, columns=[one for one in targets.columns if any(map(one.is_known, records))]
        )
        usual = targets.main.epoch_scores * targets.has_labels
        blind = targets.best_blind(records, self.meta.blind, is_validation=split == "val")
        baselines = {}
        for name in dict.fromkeys((self.score, *usual, *targets.column_scores)):
            score = targets.score(name)
            if name not in row:
                row[name] = examples.world.on_rank_zero(partial(score.mean, records, answers))
            if (constant := score.blind_prediction(blind)) is not None:
                baseline = partial(score.mean, records, [constant] * len(records))
                baselines[f"{name}_baseline"] = examples.world.on_rank_zero(baseline)
        row |= baselines
        examples.world.on_rank_zero(partial(self.review, records, answers))
        self.forget_answers()
        values = {f"{split}/{name}": value for name, value in row.items()}
        self.log_exactly(values, sync_dist=True, reduce_fx="max")  # Every rank has the same values.
        return values

    def review(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> None:
        """Look over a whole split's answers, on the first rank."""

    def forget_answers(self) -> None:
        self._answers = {}
        if self.f1 is not None:
            self.f1.reset()
