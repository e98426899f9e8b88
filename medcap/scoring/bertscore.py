"""BERTScore F1 through the `bert-score` package, on the text that ImageCLEF scores from 2023."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import numpy as np

from medcap.contracts import Truth
from medcap.errors import MedcapError, require
from medcap.progress import note_progress
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer, References
from medcap.text.normalise import text_2023


@lru_cache(maxsize=1)
def _load(model: str, layer: int | None) -> Any:
    package = require("bert_score", "bertscore", "BERTScore")
    tuned = package.utils.model2layers
    if layer is None:
        # Match by the last part of the name too, since a local folder has no `owner/` prefix.
        by_name = {name.rpartition("/")[2]: best for name, best in tuned.items()}
        layer = tuned.get(model, by_name.get(PurePath(model).name))
    if layer is None:
        raise MedcapError(
            f"bert-score has no tuned layer for '{model}'. Name a folder after its model, such as "
            "deberta-xlarge-mnli. `medcap score` also takes bertscore_layer=N."
        )
    try:
        scorer = package.BERTScorer(model_type=model, num_layers=layer, nthreads=0, device="cpu")
    except (OSError, ValueError, AssertionError) as error:
        raise MedcapError(
            f"Cannot load layer {layer} of '{model}' for BERTScore: {str(error).strip().splitlines()[0]} "
            "Check the network, or give a folder or another name as bertscore_model=."
        ) from error
    # On a GPU, transformers would otherwise fetch kernels from the hub at the next train() or eval().
    scorer._model.use_kernels = False
    # DeBERTa's tokenizer states no limit, and the stand-in for "none" overflows when it truncates.
    if scorer._tokenizer.model_max_length > 1_000_000:
        scorer._tokenizer.model_max_length = 1_000_000
    # The package encodes an empty reference, for the idf weights, by a method that transformers 5 dropped.
    if not hasattr(scorer._tokenizer, "build_inputs_with_special_tokens"):
        scorer._tokenizer.build_inputs_with_special_tokens = lambda _: scorer._tokenizer.encode("")
    return scorer


class BertScore(PairScorer):
    """BERTScore F1. An image with several references gets the highest of their scores."""

    pair_budget = 4_000

    def __init__(
        self,
        truth: Sequence[Truth],
        answers: Sequence[str],
        *,
        model: str,
        layer: int | None,
        idf: bool,
        device: str | None = None,
    ) -> None:
        self._references = References(truth)
        self._wanted = [text_2023(text) for text in self._references.texts]
        self._given = [text_2023(text) for text in answers]
        self._scorer, self._idf = _load(model, layer), idf
        self._device = device or (
            "cuda" if require("torch", "bertscore", "BERTScore").cuda.is_available() else "cpu"
        )

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        note_progress()
        references, answers, starts = self._references.expand(images, answers)
        pairs = [(self._given[a], self._wanted[r]) for a, r in zip(answers, references, strict=True)]
        scores = np.array([not given and not wanted for given, wanted in pairs], dtype=np.float64)
        full = [index for index, pair in enumerate(pairs) if all(text.strip() for text in pair)]
        if full:
            scores[full] = self._f1([pairs[index][0] for index in full], [pairs[index][1] for index in full])
        return np.maximum.reduceat(scores, starts)

    def _f1(self, given: list[str], wanted: list[str]) -> Floats:
        self._scorer._idf, self._scorer._idf_dict = self._idf, None
        if self._idf:
            self._scorer.compute_idf(self._wanted)
        self._scorer.device = self._device
        try:
            self._scorer._model.to(self._device)
            return np.asarray(self._scorer.score(given, wanted)[2].tolist(), dtype=np.float64)
        finally:  # The model is kept for the next epoch, and training needs the GPU's memory until then.
            self._scorer._model.cpu()
