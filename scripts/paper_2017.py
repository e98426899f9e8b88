"""The seven runs of Lyndon, Kumar and Kim (ImageCLEF 2017), and their table.

    python scripts/paper_2017.py OUT data=imageclef data.root=DIR [more overrides] [det2:trainer.max_epochs=2]

An override goes to every run, or to the one that it names. It prints each command as it runs it.
Started again, it goes on where it stopped.
"""

import io
import json
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

from medcap.__main__ import main as medcap

SPLITS = ("train", "val", "test")
TRAINED = {
    "det1": None,
    "det2": "init.model={}/det1",
    "pred1": None,
    "pred2": None,
    "pred4": "init.encoder={}/det2",
}
MERGED = {
    "det3": ("concepts", "union", "det1", "det2"),
    "pred3": ("captions", "most_known", "pred1", "pred2"),
}


def run(*arguments: str) -> str:
    print("$ medcap", shlex.join(arguments), file=sys.stderr)
    with redirect_stdout(io.StringIO()) as output:
        if code := medcap(arguments):
            sys.exit(code)
    return output.getvalue()


def split_file(folder: Path, kind: str, split: str) -> Path:
    return (folder / "test" if split == "test" else folder) / kind / f"{split}.csv"


def scores(out: Path, name: str, split: str) -> dict[str, float] | None:
    task, source = ("concepts", "det1") if name.startswith("det") else ("captions", "pred1")
    if not (truth := split_file(out / source, "truth", split)).exists():  # A test split may have no labels.
        return None
    files = f"truth={truth}", f"predictions={split_file(out / name, 'predictions', split)}"
    rule = "skip_empty=true" if task == "concepts" else "scores=[bleu]"
    return json.loads(run("score", f"task={task}", *files, rule, "json=true"))


def overrides_for(name: str, overrides: list[str]) -> list[str]:
    """The shared ones, then the run's own, which win."""
    own = [text.removeprefix(f"{name}:") for text in overrides if text.startswith(f"{name}:")]
    return [text for text in overrides if text.partition(":")[0] not in TRAINED] + own


def main(out: Path, overrides: list[str]) -> None:
    for name, start in TRAINED.items():
        folder = out / name
        if not (folder / "config.yaml").exists():
            run(
                "train",
                f"experiment={name}",
                *([start.format(out)] if start else []),
                *overrides_for(name, overrides),
                f"out={folder}",
            )
        elif not (folder / "metrics.json").exists():
            run("train", f"resume={folder}")
        if not (folder / "test/metrics.json").exists():
            run("evaluate", f"run={folder}", "split=test", f"out={folder / 'test'}")
    for name, (task, rule, *sources) in MERGED.items():
        for split in SPLITS:
            inputs = ",".join(str(split_file(out / source, "predictions", split)) for source in sources)
            merged = split_file(out / name, "predictions", split)
            run("merge", f"task={task}", f"rule={rule}", f"inputs=[{inputs}]", f"out={merged}")

    table = [
        "| Run | Score | Train (sample) | Validation | Test | Image-blind, validation | Image gain, validation |"
    ]
    table.append("|---" * 7 + "|")
    for name in sorted([*TRAINED, *MERGED]):
        score, source = ("f1", "det1") if name.startswith("det") else ("bleu", "pred1")
        found = {split: scores(out, name, split) for split in SPLITS}
        blind = json.loads((out / source / "metrics.json").read_text(encoding="utf-8"))["val"][
            f"{score}_baseline"
        ]
        gain = "{:+.3f} ({:+.3f} to {:+.3f})".format(
            *(found["val"][f"{score}_gain{end}"] for end in ("", "_low", "_high"))
        )
        cells = [f"{values[score]:.3f}" if values else "no labels" for values in found.values()]
        table.append("| " + " | ".join([name.upper(), score.upper(), *cells, f"{blind:.3f}", gain]) + " |")
    print("\n".join(table))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
