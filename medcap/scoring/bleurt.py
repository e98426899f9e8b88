"""BLEURT-20, on the text that ImageCLEF scores.

The checkpoints are published for `bleurt-pytorch`, which needs transformers 4. Their network is RemBERT with a
regression head, so they are loaded into transformers' own class for that.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from medcap.contracts import Truth
from medcap.errors import require
from medcap.progress import note_progress
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer, References
from medcap.scoring.pretrained import BATCH, loading, model_folder, torch_and_device
from medcap.text.normalise import text_2023

MOST_TOKENS = 512


@lru_cache(maxsize=1)
def _load(model: str) -> tuple[Any, Any]:
    torch, transformers, sentencepiece, safetensors = (
        require(name, "bleurt", "BLEURT")
        for name in ("torch", "transformers", "sentencepiece", "safetensors.torch")
    )
    with loading("bleurt", model):
        folder = model_folder("bleurt", model)
        pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / "spm.model"))
        settings = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        known_keys = settings.keys() & transformers.RemBertConfig().to_dict().keys() - {
            "model_type",
            "id2label",
            "label2id",
        }
        config = transformers.RemBertConfig(
            **{key: settings[key] for key in known_keys},
            input_embedding_size=settings["embedding_size"],
            num_labels=1,
        )
        if (file := folder / "model.safetensors").is_file():
            state = safetensors.load_file(file)
        else:
            state = torch.load(folder / "pytorch_model.bin", map_location="cpu", weights_only=True)
        network = transformers.RemBertForSequenceClassification(config)
        network.load_state_dict(
            {
                key.replace("bleurt.", "rembert.").replace(
                    "embedding_projection", "embedding_hidden_mapping_in"
                ): value
                for key, value in state.items()
                if not key.endswith("position_ids")
            }
        )
    return network.eval(), pieces


class Bleurt(PairScorer):
    """The model's output for a reference and a caption. The best reference counts, and two empty texts score 1."""

    pair_budget = 4_000

    def __init__(
        self, truth: Sequence[Truth], answers: Sequence[str], model: str, device: str | None
    ) -> None:
        self._references = References(truth)
        self._torch, self._device = torch_and_device(device)
        self._network, pieces = _load(model)
        self._first, self._separator = pieces.piece_to_id("[CLS]"), pieces.piece_to_id("[SEP]")
        self._room = min(MOST_TOKENS, self._network.config.max_position_embeddings) - 3
        self._wanted, self._given = (
            [pieces.encode(text_2023(text)) for text in texts] for texts in (self._references.texts, answers)
        )

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        references, answers, starts = self._references.expand(images, answers)
        pairs = [(self._wanted[r], self._given[a]) for r, a in zip(references, answers, strict=True)]
        scores = np.ones(len(pairs))
        # Pairs of like length share a batch, so that little of it is padding.
        order = sorted(
            (at for at, pair in enumerate(pairs) if any(pair)), key=lambda at: sum(map(len, pairs[at]))
        )
        try:
            self._network.to(self._device)
            for start in range(0, len(order), BATCH):
                note_progress()
                batch = order[start : start + BATCH]
                scores[batch] = self._logits([self._joined(*pairs[at]) for at in batch])
        finally:  # The model is kept for the next epoch, and training needs the GPU's memory until then.
            self._network.cpu()
        return np.maximum.reduceat(scores, starts)

    def _joined(self, wanted: list[int], given: list[int]) -> list[tuple[int, int, int]]:
        """Each token's id, segment and attention mask. A pair that is too long loses the end of its longer text."""
        wanted = wanted[: max(self._room - len(given), (self._room + 1) // 2)]
        segments = (
            [self._first, *wanted, self._separator],
            [*given[: self._room - len(wanted)], self._separator],
        )
        return [(token, segment, 1) for segment, tokens in enumerate(segments) for token in tokens]

    def _logits(self, rows: list[list[tuple[int, int, int]]]) -> list[float]:
        torch = self._torch
        padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
        tokens, segments, mask = padded.to(self._device).unbind(-1)
        with torch.no_grad():
            logits = self._network(input_ids=tokens, token_type_ids=segments, attention_mask=mask).logits
        return list(logits[:, 0].tolist())
