"""The size of a report on 10,000 images, and the time to make it from predictions. All of it is synthetic.

    python benchmarks/report_size.py

The pictures are the demo set's, used in turn. Each answer has 10 of 5,000 concepts, or 25 words, with a
14 x 14 map for each. The training split, which gives the frequencies, has 60,000 records.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from medcap.analysis.report import Study, run_page, study_terms, write_grounding
from medcap.commands.report_pages import Options
from medcap.contracts import Corpus, Evidence, Prediction, Record, Task
from medcap.data import Demo
from medcap.data.cache_home import cache_home
from medcap.formats.atomic import write_text
from medcap.inference.checkpoint import CheckpointMeta
from medcap.outputs import Outputs
from medcap.runs.answers import Answers
from medcap.runs.scored import Scored
from medcap.scoring.registry import DEFAULT_SCORES

IMAGES, TRAINING_IMAGES, VOCABULARY = 10_000, 60_000, 5_000


def invent(task: Task) -> Study:
    random = np.random.default_rng(0)
    images = [record.images for record in Demo(size=900, seed=0).load(cache_home(None)).splits["train"]]
    letters = str.maketrans("0123456789", "bacedifolu")
    tokens = [f"C{n:07d}" if task == "concepts" else f"{n:06d}".translate(letters) for n in range(VOCABULARY)]
    shares = 1 / np.arange(1, VOCABULARY + 1)
    size = (2 * IMAGES + TRAINING_IMAGES, 10 if task == "concepts" else 25)
    drawn = [[tokens[n] for n in row] for row in random.choice(VOCABULARY, size, p=shares / shares.sum())]
    records = [
        Record(f"synthetic_{n:06d}", images[n % len(images)], tuple(dict.fromkeys(row)), (" ".join(row),))
        for n, row in enumerate(drawn[IMAGES:])
    ]
    predictions = []
    for record, row in zip(records, drawn[:IMAGES], strict=False):
        said = tuple(dict.fromkeys(row)) if task == "concepts" else row
        evidence = tuple(Evidence(token, random.random((14, 14), np.float32), gate=0.5) for token in said)
        answer = {"concepts": said} if task == "concepts" else {"caption": " ".join(row)}
        predictions.append(Prediction(record.id, evidence=evidence, **answer))
    corpus = Corpus("invented labels", {"val": records[:IMAGES], "train": records[IMAGES:]}, synthetic=True)
    scores = list(DEFAULT_SCORES[task])
    about = CheckpointMeta(
        concept_names={token: f"The name of {token}" for token in tokens}, scores=scores, task=task
    )
    titles = {name: name for name in scores}
    return Study(task, about, corpus, "val", records[:IMAGES], predictions, {}, titles)


def measure(study: Study, out: Path) -> None:
    started = time.perf_counter()
    scored = Scored.of(Answers(study.records, study.predictions), study.about, is_validation=True)
    study = replace(study, metrics=scored.metrics)
    terms = study_terms(study)
    page = run_page(study, terms, patient_data=True, most_bytes=int(Options.megabytes * 1e6))
    write_text(out, page)
    with Outputs((), out.parent / "cache") as outputs:
        write_grounding(outputs, out, terms)
    seconds, pictures = time.perf_counter() - started, page.count("data:image/jpeg")
    print(
        f"{study.about.task}: {out.stat().st_size / 1e6:.2f} MB, {seconds:.1f} s, {pictures:,} with pictures"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for task in ("concepts", "captions"):
            measure(invent(task), Path(folder, "report.html"))
