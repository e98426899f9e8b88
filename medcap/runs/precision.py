"""Matches a vision-language model's frozen weights to the precision of training.

Weights in any other format would be held twice, as autocast keeps a converted copy for the backward pass.
"""

from dataclasses import replace

from medcap.runs.config import Config
from medcap.training.settings import TrainerSettings

_DTYPES = {"32-true": "float32", "bf16-mixed": "bfloat16", "16-mixed": "float16"}


def with_base_dtype(
    config: Config, trainer: TrainerSettings, *, trains: bool
) -> tuple[Config, TrainerSettings]:
    """The config and the trainer's settings, with `decoder.dtype=auto` and `trainer.precision=auto` agreeing."""
    encoder = config["encoder"] or {}
    if not ("dtype" in encoder and encoder["_target_"].startswith("medcap.")):
        return config, trainer
    precision = trainer.precision_on(trainer.device()) if trains else "32-true"
    needs_fp32 = encoder["dtype"] == "float32" or encoder.get("quantize")
    # These models are trained in bf16, whose range fp16 lacks.
    if trainer.precision == "auto" and (needs_fp32 or precision == "16-mixed"):
        precision, trainer = "32-true", replace(trainer, precision="32")
    dtype = "float32" if needs_fp32 else _DTYPES[precision]
    undecided = (group for group in ("encoder", "decoder") if (config[group] or {}).get("dtype") == "auto")
    return config | {group: config[group] | {"dtype": dtype} for group in undecided}, trainer
