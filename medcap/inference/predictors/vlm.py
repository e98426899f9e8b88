"""Captions from a vision-language model, which may be shown similar images' captions and concepts."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from medcap.contracts import Prediction, Task
from medcap.errors import MedcapError, check_range
from medcap.features.examples import Examples
from medcap.inference.builder import Builder
from medcap.inference.predictors.sequence import SequencePredictor
from medcap.inference.retrieval import Retrieved, Retriever
from medcap.models import Decoded, Decoder, Encoder, Features
from medcap.models.vlm import VlmDecoder, VlmEncoder
from medcap.models.vlm.decoder import check_agreement
from medcap.search import Search
from medcap.text import Codec


class VlmPredictor(SequencePredictor):
    """A vision-language model that writes a caption after a prompt.

    The prompt has `examples` retrieved captions, then `concepts` predicted concepts, then the decoder's own text.
    """

    decoder: VlmDecoder

    def __init__(
        self,
        task: Task,
        builder: Builder,
        encoder: Encoder,
        codec: Codec,
        decoder: Decoder,
        search: Search,
        examples: int,
        example_words: int,
        examples_heading: str,
        concepts: int,
        voters: int,
        concepts_heading: str,
        generation_batch: int,
    ) -> None:
        if not isinstance(encoder, VlmEncoder) or not isinstance(decoder, VlmDecoder):
            raise MedcapError("model=vlm has its own decoder. Choose the model with decoder.name=NAME.")
        check_range("model.examples", examples, 0, 100)
        check_range("model.concepts", concepts, 0, 100)
        check_range("model.example_words", example_words, 1, 1024)
        check_range("model.voters", voters, 1, 1024)
        check_range("model.generation_batch", generation_batch, 1, 64)
        super().__init__(task, encoder, codec, decoder, search)
        if not (builder.restoring or encoder.agrees):
            check_agreement(encoder, decoder)
            encoder.agrees = True
        retrieves = bool(examples or concepts)
        self.retriever = Retriever(encoder.spec, examples, concepts, voters) if retrieves else None
        self.holds_training_data = self.reads_training_images = decoder.needs_contexts = retrieves
        self.examples_heading, self.concepts_heading = examples_heading, concepts_heading
        self.example_words, self.generation_batch = example_words, generation_batch

    def fit(self, train: Examples, val: Examples) -> None:
        if self.retriever is not None:
            self.retriever.fit(train, self.concept_names)

    def prepared(self, features: Features) -> Features:
        return self._prompted(features)[0]

    def teacher_forced(self, features: Features, tokens: Tensor, lengths: Tensor) -> tuple[Decoded, Tensor]:
        return super().teacher_forced(
            features if features.contexts else self.prepared(features), tokens, lengths
        )

    def predict(self, features: Features, *, explain: bool = False) -> list[Prediction]:
        features, retrieved = self._prompted(features)
        found: list[Prediction] = []
        for images in torch.arange(features.size).split(self.generation_batch):
            found += super().predict(features.select(images))
        if not retrieved:
            return found
        return [
            replace(one, neighbours=retrieval.neighbours)
            for one, retrieval in zip(found, retrieved, strict=True)
        ]

    def _prompted(self, features: Features) -> tuple[Features, Sequence[Retrieved]]:
        if self.retriever is None:
            return features, ()
        retrieved = self.retriever(features)
        return replace(features, contexts=tuple(map(self._context, retrieved))), retrieved

    def _context(self, retrieved: Retrieved) -> str:
        lines = [
            f"- {' '.join(str(neighbour.answer).split()[: self.example_words])}"
            for neighbour in retrieved.neighbours
        ]
        if lines:
            lines.insert(0, self.examples_heading)
        if retrieved.concepts:
            lines.append(f"{self.concepts_heading} {'; '.join(retrieved.concepts)}")
        return "\n".join(lines)
