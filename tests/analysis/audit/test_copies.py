import io

import numpy as np
from PIL import Image

from medcap.analysis.audit import pictures
from medcap.analysis.audit.clustering import cluster
from medcap.analysis.audit.pictures import LEAST_SIMILARITY, check_pictures
from medcap.data import Demo


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def test_the_trees_find_every_planted_pair_and_no_other():
    random = np.random.default_rng(0)
    originals = unit(random.standard_normal((4000, 128)))
    copies = unit(originals[:300] + 0.28 * unit(random.standard_normal((300, 128))))
    assert 0.95 < (originals[:300] * copies).sum(axis=1).min() < 0.97
    labels = cluster(np.concatenate([originals, copies]), 0.95)
    assert (labels[4000:] == labels[:300]).all()
    assert len(set(labels)) == 4000


def test_a_crowd_of_copies_larger_than_a_leaf_is_one_set():
    crowd = unit(1 + 0.01 * np.random.default_rng(0).standard_normal((1100, 16)))
    assert len(set(cluster(crowd, 0.95))) == 1


def test_a_second_audit_decodes_nothing_and_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    corpus, decoded, load = Demo(size=6, seed=0).load(tmp_path), [], pictures.load_image
    monkeypatch.setattr(pictures, "load_image", lambda image: decoded.append(image) or load(image))
    assert check_pictures(corpus, tmp_path) == check_pictures(corpus, tmp_path) == ([], [])
    assert len(decoded) == 6
    saved = next((tmp_path / "sketches").iterdir())
    saved.write_bytes(saved.read_bytes()[:500])
    assert check_pictures(corpus, tmp_path) == ([], [])
    assert len(decoded) == 12


def test_real_figures_match_their_resized_copies_and_no_others(shared):
    originals, copies = [], []
    for path in sorted((shared / "data/roco/train/radiology/images").iterdir())[::12]:
        with Image.open(path) as image:
            jpeg = io.BytesIO()
            image.convert("RGB").resize((image.width // 2, image.height // 2)).save(jpeg, "JPEG", quality=60)
            originals.append(pictures.sketch(image))
            copies.append(pictures.sketch(Image.open(jpeg)))
    labels = cluster(pictures.fingerprints(np.array(originals + copies)), LEAST_SIMILARITY)
    assert (labels[: len(originals)] == labels[len(originals) :]).all()
    assert len(set(labels)) == len(originals)
