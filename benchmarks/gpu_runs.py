"""The runs that the GPU check compares and times."""

import gc
import statistics
import time
from collections.abc import Iterator
from functools import cached_property
from itertools import count, pairwise
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import medcap
from benchmarks.timing import seconds
from medcap import api
from medcap.data import Demo

TRAINED = ("attn_lstm", "nic", "transformer", "pretrained_lm", "tagger")
FITTED = ("knn", "kernel", "phrases")
TIMED = {
    "The 2019 paper's model A, from cached features": ("experiment=cradle_a", "data.batch_size=125"),
    "A ResNet-50 tagger, end to end": ("model=tagger", "encoder=resnet50", "schedule=end_to_end"),
}


class Runs:
    def __init__(self, folder: Path, rehearse: bool) -> None:
        self.folder, self.rehearse, self._numbers = folder, rehearse, count()
        self._small: dict[tuple[str, ...], api.Run] = {}
        if rehearse:
            self.accelerator, self.devices, self.precisions = "cpu", 2, ["bf16-mixed"]
            self.hardware, self.size = "a REHEARSAL on the CPU, which says nothing of any GPU", 24
        else:
            self.accelerator, self.devices = "gpu", torch.cuda.device_count()
            self.precisions = ["bf16-mixed"] * torch.cuda.is_bf16_supported(including_emulation=False)
            self.precisions.append("16-mixed")
            self.hardware, self.size = f"{self.devices} × {torch.cuda.get_device_name()}", 96

    def run(self, *arguments: str) -> api.Run:
        """A later argument replaces an earlier one."""
        given = (f"trainer.accelerator={self.accelerator}", f"data.size={self.size}", "keep=last", *arguments)
        if self.rehearse and {"model=attn_lstm", "model=nic", "experiment=cradle_a"} & set(given):
            given += ("decoder.embedding_size=16", "decoder.hidden_size=16", "search.max_length=4")
        places = f"cache_dir={self.folder / 'cache'}", f"out={self.folder / f'run{next(self._numbers)}'}"
        return api.train(*{word.partition("=")[0]: word for word in given}.values(), *places)

    def train(self, model: str, *arguments: str) -> api.Run:
        """With a tiny encoder, and in fp32 unless the arguments say otherwise."""
        small = ["encoder=tiny", "data.workers=0", "trainer.precision=32"]
        if model in TRAINED:
            small.append(f"data.batch_size={max(8, self.devices)}")
        if model in TRAINED and model != "tagger":
            small.append("search.max_length=8")
        if model == "pretrained_lm":
            small.append(f"decoder.name={self.language_model}")
        return self.run(f"model={model}", *small, *arguments)

    def small(self, model: str, accelerator: str | None = None, precision: str = "32") -> api.Run:
        """A short run, made once. It has no dropout, whose masks differ between devices."""
        own = [f"trainer.accelerator={accelerator or self.accelerator}", f"trainer.precision={precision}"]
        if model in TRAINED:
            own += ["schedule=two_phase", "schedule.unfreeze_epoch=1", "trainer.max_epochs=2"]
            own.append("model.dropout=0" if model == "tagger" else "decoder.dropout=0")
        if (key := (model, *own)) not in self._small:
            self._small[key] = self.train(*key)
        return self._small[key]

    @cached_property
    def language_model(self) -> str:
        from tests.language_models import save_language_model

        return save_language_model(self.folder / "language_model", "llama")

    def images(self, size: int | None = None) -> list[Path]:
        records = Demo(size=size or self.size, seed=0).load(self.folder / "cache").splits["train"]
        return [Path(record.images[0].path) for record in records]


def throughputs(runs: Runs) -> Iterator[tuple[str, str, str, str]]:
    """Training goes by the median time between steps, so it leaves out start-up, validation and checkpoints."""
    size = runs.size if runs.rehearse else 900
    shape = ("encoder=tiny", "data.batch_size=4") if runs.rehearse else ("encoder.pretrained=false",)
    for name, arguments in TIMED.items():
        for precision in ("32", *runs.precisions):
            steps: list[float] = []
            _forget_peak(runs)
            with register_optimizer_step_post_hook(lambda *_, steps=steps: steps.append(time.perf_counter())):
                epochs = f"trainer.max_epochs={1 if runs.rehearse else 4}"
                run = runs.run(
                    *arguments, *shape, f"data.size={size}", epochs, f"trainer.precision={precision}"
                )
            step = statistics.median(later - earlier for earlier, later in pairwise(steps))
            yield (
                f"{name}: training",
                precision,
                f"{run.config['data']['batch_size'] / step:,.0f}",
                _peak(runs),
            )
        _forget_peak(runs)
        model, images = medcap.load(run.path, device=runs.accelerator), runs.images(size)
        model.predict(images[:64])
        rate = len(images) / seconds(lambda model=model, images=images: model.predict(images))
        yield f"{name.partition(',')[0]}: predicting from files", "32", f"{rate:,.0f}", _peak(runs)
        del model


def _forget_peak(runs: Runs) -> None:
    if not runs.rehearse:
        gc.collect()
        torch.cuda.reset_peak_memory_stats()


def _peak(runs: Runs) -> str:
    return "no GPU" if runs.rehearse else f"{torch.cuda.max_memory_allocated() / 1e9:.2f} GB"
