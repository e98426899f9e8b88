"""A training config turned into objects, so that whatever cannot work is refused before any data is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from medcap.components import build_component, construct, find_class
from medcap.contracts import Task, Truth
from medcap.data.corpus import open_source
from medcap.errors import MedcapError, listing
from medcap.inference import Predictor
from medcap.inference.builder import PARTS, Builder
from medcap.inference.checkpoint import find_checkpoint, predictor_state, read_checkpoint
from medcap.models import Encoder
from medcap.runs.config import PART_GROUPS, Config
from medcap.runs.loggers import Tracker
from medcap.scoring import ScoreRules, check_score, default_scores, per_image
from medcap.training import Augmentation, BaseModule, Schedule
from medcap.training.optimisation import Optimisation
from medcap.training.settings import TrainerSettings

_NODES = (*PART_GROUPS, "data", "model", "trainer", "logger", "init", "task", "provenance")
_TRAINING_GROUPS = ("loss", "optim", "schedule", "augment")


@dataclass(frozen=True)
class RunSettings:
    """The config's top-level values."""

    name: str
    seed: int
    out: str | None
    refit: str | None
    cache: bool
    cache_dir: str | None
    select: str
    bertscore_model: str | None
    keep: str
    train_sample: int

    def __post_init__(self) -> None:
        if self.keep not in ("best", "last"):
            raise MedcapError(f"keep={self.keep} is not a choice. Use best or last.")
        if not 0 <= self.seed < 2**64 or self.train_sample < 0:
            raise MedcapError("seed and train_sample must be 0 or more, and seed below 2^64.")


class Plan:
    def __init__(self, config: Config) -> None:
        if not isinstance(config["init"], dict):
            raise MedcapError("init= is not an option. Give init.model=RUN or init.encoder=RUN.")
        self.config = config
        self.task: Task = config["task"]
        self.settings = construct(RunSettings, {key: config[key] for key in config if key not in _NODES}, "")
        self.trainer = construct(TrainerSettings, config["trainer"], "trainer")
        self.data = open_source(config["data"])[1]
        self.tracker = build_component(config["logger"], Tracker, "logger", trusted=True)
        check_score(self.task, self.settings.select)
        self.scores = list(dict.fromkeys((self.settings.select, *default_scores(self.task))))
        self.rules = ScoreRules(bertscore_model=self.settings.bertscore_model or ScoreRules.bertscore_model)
        self.trains = config["model"].get("module") is not None
        if not self.trains and (unused := [group for group in _TRAINING_GROUPS if config[group]]):
            raise MedcapError(
                f"This model takes no gradient step, so it has no {listing(unused)}. Leave that out."
            )
        if self.trains and (absent := [group for group in _TRAINING_GROUPS[:-1] if not config[group]]):
            raise MedcapError(f"This model needs a choice of {listing(absent)}. See --help for the choices.")
        self.augmentation = None
        if config["augment"]:
            self.augmentation = build_component(config["augment"], Augmentation, "augment", trusted=True)
        self._encoder: Encoder | None = None

    def dry_run(self) -> None:
        """Build everything with an empty vocabulary. It also fetches the encoder's weights."""
        if self.settings.select == "bertscore":  # Its model must load before an epoch is spent.
            per_image("bertscore", [("a",)], ["a"], rules=self.rules)
        predictor = self.predictor(None)
        if self.trains:
            self.module(predictor).schedule.check(self.trainer.max_epochs)

    @property
    def has_outside_parts(self) -> bool:
        """Whether the checkpoint will need `trust=true`."""
        parts = (self.config[group] for group in (*PARTS, "model", "data"))
        outside = any(part and not part["_target_"].startswith("medcap.") for part in parts)
        own_model = self.settings.select == "bertscore" and self.rules != ScoreRules()
        trusts_members = bool(self.config["model"].get("trust"))
        return outside or trusts_members or own_model or "." in self.settings.select

    @property
    def starts_from_model(self) -> bool:
        return self.config["init"]["model"] is not None

    def predictor(self, truths: Sequence[Truth] | None) -> Predictor:
        """A new predictor, with the weights that `init` names."""
        recipe, builder = dict(self.config), Builder(trusted=True)
        if self._encoder is None and recipe["encoder"]:
            borrowed = Builder(trusted=True, restoring=self._initial is not None)
            self._encoder = borrowed.component(recipe["encoder"], Encoder, "encoder")
        if self._initial is not None and self.starts_from_model:
            recipe["codec"], truths = self._inherited_codec(self._initial["medcap"]["recipe"]), None
        if self._refitted is not None and recipe["codec"]:
            recipe["codec"], truths = self._inherited_codec(self._refitted["medcap"]["recipe"]), None
        torch.manual_seed(self.settings.seed)
        predictor = builder.predictor(recipe, truths, self._encoder)
        if self._initial is not None:
            state = predictor_state(self._initial)
            if self.starts_from_model:
                _take_weights(predictor, state, "init.model", "Choose that run's model, encoder and decoder")
            elif predictor.encoder is not None:
                own = {k.removeprefix("encoder."): v for k, v in state.items() if k.startswith("encoder.")}
                _take_weights(predictor.encoder, own, "init.encoder", "Choose that run's encoder")
        if self._refitted is not None:
            tuned = predictor_state(self._refitted).items()
            state = {key: value for key, value in tuned if key.startswith(predictor.calibrated)}
            predictor.load_state_dict(state, strict=False)
        return predictor

    def module(self, predictor: Predictor) -> BaseModule:
        config = self.config
        kind = find_class({"_target_": config["model"]["module"]}, BaseModule, "model.module", trusted=True)
        loss = build_component(config["loss"], object, "loss", trusted=True)
        schedule = build_component(config["schedule"], Schedule, "schedule", trusted=True)
        return kind(
            predictor, loss, Optimisation(config["optim"]), schedule, self.settings.select, self.rules
        )

    @cached_property
    def _initial(self) -> dict[str, Any] | None:
        given = {key: value for key, value in self.config["init"].items() if value is not None}
        if not given:
            return None
        if len(given) > 1:
            raise MedcapError("Give init.model or init.encoder, not both: init.model takes the encoder too.")
        ((key, run),) = given.items()
        if not self.config["encoder"] or (self.starts_from_model and not self.trains):
            raise MedcapError(f"This model has no weights to take from init.{key}. Leave that out.")
        if self.config["encoder"].get("weights") is not None:
            raise MedcapError(f"encoder.weights and init.{key} both give the encoder's weights. Keep one.")
        return read_checkpoint(find_checkpoint(run))

    @cached_property
    def _refitted(self) -> dict[str, Any] | None:
        return None if self.settings.refit is None else read_checkpoint(find_checkpoint(self.settings.refit))

    def _inherited_codec(self, source: Mapping[str, Any]) -> dict[str, Any]:
        """The weights only make sense with the vocabulary that they were trained with."""
        mine, theirs = self.config["codec"], source.get("codec") or {}
        if any(mine.get(key) != theirs.get(key) for key in ("_target_", "stems")):
            raise MedcapError(
                f"init.model was trained for task={source['task']} with another codec. "
                "Choose that run's task and codec, or take its encoder alone with init.encoder=RUN."
            )
        return {**theirs, **mine}


def _take_weights(target: torch.nn.Module, state: Mapping[str, Any], option: str, remedy: str) -> None:
    wanted = target.state_dict()
    shapes = [{key: getattr(value, "shape", None) for key, value in part.items()} for part in (wanted, state)]
    if differing := sorted(
        key for key in {*wanted, *state} if shapes[0].get(key, ...) != shapes[1].get(key, ...)
    ):
        raise MedcapError(
            f"The weights of {option} do not fit: they differ in {listing(differing, 3)}. {remedy}."
        )
    target.load_state_dict(state)
