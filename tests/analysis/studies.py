"""Studies made by hand, in which every prediction and map is known."""

import numpy as np
from PIL import Image

from medcap.analysis.report import Study, run_page, study_terms
from medcap.contracts import Corpus, Evidence, ImageRef
from medcap.inference.checkpoint import CheckpointMeta
from medcap.runs.answers import Answers
from medcap.runs.scored import Scored


def grey(path, size=(200, 100)):
    Image.new("RGB", size, (90, 90, 90)).save(path)
    return (ImageRef(str(path)),)


def spot(token, row, column, box=(0.0, 0.0, 1.0, 1.0), gate=None):
    """A map of 4 rows and 5 columns, with all its weight in one cell."""
    heatmap = np.zeros((4, 5), np.float32)
    heatmap[row, column] = 1
    return Evidence(token, heatmap, box, gate)


def centre_of_colour(picture):
    """Across and down, as shares of a picture that is otherwise grey."""
    pixels = np.asarray(picture.convert("RGB")).astype(int)
    down, across = np.nonzero(np.ptp(pixels, axis=2) > 30)
    return (across.mean() + 0.5) / picture.width, (down.mean() + 0.5) / picture.height


def study_of(records, predictions, train=(), **about):
    task, score = ("concepts", "f1") if predictions[0].concepts is not None else ("captions", "rouge1")
    about = CheckpointMeta(task=task, scores=[score], **about)
    metrics = Scored.of(Answers(records, predictions), about, is_validation=True).metrics
    corpus = Corpus("invented", {"train": list(train), "val": records})
    return Study("by hand", about, corpus, "val", records, predictions, metrics, {score: score})


def write_page(study, path, most_bytes=10**7):
    page = run_page(study, study_terms(study), patient_data=True, most_bytes=most_bytes)
    path.write_bytes(page.encode())
    return path
