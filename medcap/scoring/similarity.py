"""Image-caption similarity: 2.5 times the cosine of their embeddings, or 0 where that is negative."""

import base64
import importlib
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL.Image import Image

from medcap.contracts import Truth
from medcap.errors import MedcapError, require
from medcap.scoring.pair_scorer import Floats, Indices, PairScorer
from medcap.scoring.pretrained import BATCH, loading, model_folder, torch_and_device

MEDIMAGEINSIGHTS = "lion-ai/MedImageInsights"
WEIGHT = 2.5
Embedders: TypeAlias = tuple[Callable[[list[Image]], Any], Callable[[list[str]], Any]]


def _dual_encoder(model: str, device: str | None) -> Embedders:
    """A CLIP or SigLIP model of transformers."""
    transformers = require("transformers", "similarity", "Image-caption similarity")
    torch, device = torch_and_device(device)
    network = transformers.AutoModel.from_pretrained(model, trust_remote_code=False)
    if not hasattr(network, "get_text_features"):
        raise ValueError("it does not embed both images and text, as CLIP and SigLIP do.")
    processor = transformers.AutoProcessor.from_pretrained(model, trust_remote_code=False)
    network.eval().to(device)
    length = network.config.text_config.max_position_embeddings

    def embed(method: Callable[..., Any], inputs: Any) -> Any:
        with torch.no_grad():
            return method(**inputs.to(device)).pooler_output.float().tolist()

    return (
        lambda images: embed(network.get_image_features, processor(images=images, return_tensors="pt")),
        lambda texts: embed(
            network.get_text_features,  # SigLIP reads the last place, so it needs the padding that it was trained with.
            processor(
                text=texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
            ),
        ),
    )


def _medimageinsights(folder: Path) -> Embedders:
    """The organisers' model, which is run by the code that is published with its weights."""
    sys.path.append(str(folder))
    try:
        model = importlib.import_module("medimageinsightmodel").MedImageInsight(
            model_dir=str(folder / "2024.09.27"),
            vision_model_name="medimageinsigt-v1.0.0.pt",  # Spelled as it is published.
            language_model_name="language_model.pth",
        )
        model.load_model()
    finally:
        sys.path.remove(str(folder))
    model.model.eval()

    def encoded(image: Image) -> str:
        image.save(buffer := io.BytesIO(), "PNG")
        return base64.b64encode(buffer.getvalue()).decode("ascii")

    return (
        lambda images: model.encode(images=list(map(encoded, images)))["image_embeddings"],
        lambda texts: model.encode(texts=texts)["text_embeddings"],
    )


def check_trust(model: str, trust: bool) -> bool:
    """Whether the model comes with code of its own. It is refused without `trust`."""
    own_code = model == MEDIMAGEINSIGHTS or Path(model, "medimageinsightmodel.py").expanduser().is_file()
    if own_code and not trust:
        raise MedcapError(
            f"{model} runs Python code that comes with its weights. Pass trust=true to allow that, "
            "or give a CLIP or SigLIP model as similarity_model=."
        )
    return own_code


class Similarity(PairScorer):
    """`truth` holds each image's id, which `open_image` turns into its picture. References play no part."""

    def __init__(
        self,
        truth: Sequence[Truth],
        answers: Sequence[str],
        open_image: Callable[[str], Image],
        model: str,
        *,
        trust: bool,
        device: str | None,
    ) -> None:
        with loading("similarity", model):
            if check_trust(model, trust):
                of_images, of_texts = _medimageinsights(model_folder("similarity", model))
            else:
                of_images, of_texts = _dual_encoder(model, device)
        self._images = _unit_rows(lambda ids: of_images([open_image(name) for (name,) in ids]), truth)
        self._answers = _unit_rows(of_texts, answers)

    def __call__(self, images: Indices, answers: Indices) -> Floats:
        pairs = zip(images, answers, strict=True)
        return WEIGHT * np.maximum(
            [self._images[image] @ self._answers[answer] for image, answer in pairs], 0
        )


def _unit_rows(embed: Callable[[list[Any]], Any], items: Sequence[Any]) -> Floats:
    batches = [embed(list(items[start : start + BATCH])) for start in range(0, len(items), BATCH)]
    rows = np.concatenate(batches, dtype=np.float64)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))
