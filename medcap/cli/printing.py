"""A split's scores as a short table on standard output."""

from collections.abc import Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from medcap.contracts import Task

Metrics = Mapping[str, float | int | None]
SCORE_TITLES = {
    "f1": "F1",
    "secondary_f1": "Secondary F1",
    "rouge1": "ROUGE-1",
    "bleu": "BLEU (2017)",
    "cider": "CIDEr",
    "bertscore": "BERTScore",
}


def print_scores(title: str, task: Task, metrics: Metrics) -> None:
    table = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0))
    table.add_column("Score", overflow="fold")
    for heading in ("Value", "95% interval", "Image-blind", "Image gain", "95% interval"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name in [name for name in metrics if f"{name}_gain_low" in metrics]:
        table.add_row(
            Text(SCORE_TITLES.get(name, name)),
            _number(metrics[name], ".4f"),
            _interval(metrics, name, ".3f"),
            _number(metrics.get(f"{name}_baseline"), ".4f"),
            _number(metrics[f"{name}_gain"], "+.4f"),
            _interval(metrics, f"{name}_gain", "+.3f"),
        )
    console = Console(width=80, highlight=False, markup=False, emoji=False)
    console.print(title, style="bold", soft_wrap=True)
    console.print(table)
    console.print("\n".join(_details(task, metrics)))


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _interval(metrics: Metrics, key: str, form: str) -> str:
    low, high = metrics[f"{key}_low"], metrics[f"{key}_high"]
    return "-" if low is None else f"{low:{form}} to {high:{form}}"


def _details(task: Task, metrics: Metrics) -> list[str]:
    lines = [f"Images scored: {metrics['images']:,}"]
    if "secondary_images" in metrics:
        lines[0] += f" ({metrics['secondary_images']:,} for secondary F1)"
    if task == "concepts":
        mean, least, most = (metrics[f"concepts_{figure}"] for figure in ("mean", "min", "max"))
        lines.append(f"Concepts per image: mean {mean:.1f}, least {least}, most {most}")
    else:
        lines.append(f"Words per caption: mean {metrics['words_mean']:.1f}")
    if "bleu1" in metrics:
        precisions = ", ".join(_number(metrics[f"bleu{order}"], ".3f") for order in range(1, 5))
        lines.append(f"1- to 4-gram precision: {precisions}")
    return [*lines, f"Distinct answers: {metrics['distinct']:.1%}"]
