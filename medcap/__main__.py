"""The `medcap VERB ...` command, which hands over to `medcap.VERB`."""

import importlib
import sys
from collections.abc import Sequence

from medcap.errors import suggest
from medcap.version import __version__

VERBS = {
    "train": "train a model, resume a run or run a sweep",
    "evaluate": "score a run on a split",
    "predict": "predict for image files, or write an ImageCLEF submission",
    "score": "score any tool's predictions as the ImageCLEF organisers do",
    "check": "list every fault in a submission",
    "merge": "combine prediction files",
    "ensemble": "combine trained runs into one",
    "label": "read labels from a table of radiology reports",
    "audit": "show what is in a data set: label errors, leaks and baselines",
    "report": "write a page on one run and what it looks at, or compare several",
    "export": "write a trained model as a folder to share, with a model card",
    "serve": "try models on a local web page, or through a JSON API",
}


def main(argv: Sequence[str] | None = None) -> int:
    verb, *rest = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if verb == "--version":
        print(f"medcap {__version__}")
        return 0
    if verb in ("-h", "--help"):
        print("usage: medcap VERB key=value ...   (medcap VERB --help shows examples)\n")
        print("\n".join(f"  {name:<10}{purpose}" for name, purpose in VERBS.items()))
        return 0
    if verb in ("-sc", "--shell-completion"):  # How Hydra's completion script asks.
        verb, rest = "train", [verb, *rest]
    if verb not in VERBS:
        print(f"error: Unknown command '{verb}'. {suggest(verb, VERBS)}", file=sys.stderr)
        return 2
    return int(importlib.import_module(f"medcap.{verb}").main(rest))


if __name__ == "__main__":
    sys.exit(main())
