"""Hydra's flags on a training command, apart from its `key=value` overrides."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import NoReturn

from medcap.errors import MedcapError


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MedcapError(f"The command line is not valid: {message}. See --help for examples.")


def parse_flags(arguments: Sequence[str]) -> Namespace:
    """`overrides` has the other arguments. `inspect` has the flags by which Hydra prints something and ends."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    for names in ("--help -h", "--multirun -m", "--run -r", "--resolve"):
        parser.add_argument(*names.split(), action="store_true")
    for names in ("--config-path -cp", "--config-name -cn", "--package -p"):
        parser.add_argument(*names.split())
    for names in ("--hydra-help", "--version", "--shell-completion -sc"):
        parser.add_argument(*names.split(), dest="inspect", action="append_const", const=names.split()[0])
    parser.add_argument("--config-dir", "-cd", action="append", default=[])
    parser.add_argument("--cfg", "-c", nargs="?", const="job", choices=("job", "hydra", "all"))
    parser.add_argument("--info", "-i", nargs="?", const="all")
    parser.add_argument("overrides", nargs="*")
    words: list[str] = []
    for word in arguments:  # An override after a bare flag is not that flag's value.
        if "=" in word and words[-1:] in (["--cfg"], ["-c"], ["--info"], ["-i"]):
            words.append("job" if "c" in words[-1] else "all")
        words.append(word)
    flags, unknown = parser.parse_known_intermixed_args(words)
    if dashed := [word for word in unknown if word.startswith("--") and "=" in word]:
        raise MedcapError(
            f"{dashed[0]} is not an option. Type {dashed[0][2:]}, with no hyphens. "
            "In a sweep file for wandb agent, end the command with ${args_no_hyphens}."
        )
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    flags.inspect = [*(flags.inspect or ()), *([f"--info={flags.info}"] if flags.info else ())]
    if flags.cfg and (flags.cfg != "job" or flags.package):
        flags.inspect += [f"--cfg={flags.cfg}", *([f"--package={flags.package}"] if flags.package else ())]
    if (flags.resolve or flags.package) and not flags.cfg:
        raise MedcapError("--resolve and --package say how to print the config. Add --cfg job.")
    return flags
