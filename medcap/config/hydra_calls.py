"""The two ways into Hydra: its compose API, and `hydra.main` for sweeps and for the flags that only print."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from omegaconf import DictConfig, OmegaConf

from medcap.cli.overrides import literal

_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""A wheel carries the checkout's `conf` inside the package."""


class Primary(NamedTuple):
    """The config that composition starts from: Hydra's `--config-path` and `--config-name`."""

    folder: Path = CONFIG_DIR
    name: str = "config"


def search_path(config_dirs: Sequence[Path | str]) -> list[str]:
    places = ",".join(
        literal(f"file://{place}" if isinstance(place, Path) else place) for place in config_dirs
    )
    return [f"hydra.searchpath=[{places}]"] if config_dirs else []


def compose(overrides: Sequence[str], config_dirs: Sequence[Path | str], primary: Primary) -> DictConfig:
    """The config with its `hydra` node, from overrides that `protect` has seen."""
    with _own_hydra(), hydra.initialize_config_dir(str(primary.folder), "medcap", version_base="1.3"):
        return hydra.compose(primary.name, [*overrides, *search_path(config_dirs)], return_hydra_config=True)


def typed_overrides(node: Any) -> list[str]:
    """The overrides in a `hydra` node, as typed. Reading them from the node itself would fill in each `${...}`."""
    return cast(list[str], OmegaConf.to_container(node.overrides.task, resolve=False))


def hydra_main(task: Callable[[DictConfig], Any], arguments: Sequence[str], primary: Primary) -> None:
    """Run `hydra.main`, which reads only `sys.argv`, and have it raise its errors in place of printing them."""
    before, sys.argv = sys.argv, ["medcap", *arguments]
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level  # --info and --cfg put their own in place of these.
    try:
        with _own_hydra(), environment("HYDRA_FULL_ERROR", "1"):
            hydra.main(str(primary.folder), primary.name, version_base="1.3")(task)()
    finally:
        sys.argv, root.handlers = before, handlers
        root.setLevel(level)


@contextmanager
def environment(name: str, value: str | None) -> Iterator[None]:
    def put(value: str | None) -> None:
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})

    before = os.environ.get(name)
    put(value)
    try:
        yield
    finally:
        put(before)


@contextmanager
def keeping_hydra_job() -> Iterator[None]:
    """Put back what Hydra says of the present job, which a sweep overwrites."""
    config, runtime = HydraConfig.instance().cfg, JobRuntime().conf.copy()
    try:
        yield
    finally:
        HydraConfig.instance().cfg, JobRuntime().conf = config, runtime


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Set aside the caller's Hydra instance during a block, because Hydra allows only one at a time."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        if outer is not None:
            GlobalHydra.instance().initialize(outer)
