import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image
from scipy.stats import chi2_contingency

from medcap.data import Demo
from medcap.data.demo import FINDINGS, MODALITIES, NON_VISUAL, phantom
from medcap.data.demo.cases import invent_case
from medcap.errors import MedcapError


def records(corpus):
    return [record for split in corpus.splits.values() for record in split]


def contents(corpus):
    return [(r.id, r.concepts, r.captions, Path(r.images[0].path).read_bytes()) for r in records(corpus)]


@pytest.fixture(scope="module")
def corpus(cache_home):
    return Demo(size=40, seed=0).load(cache_home)


def test_splits_keep_patients_apart(corpus):
    assert {name: len(split) for name, split in corpus.splits.items()} == {"train": 28, "val": 6, "test": 6}
    groups = [{record.group for record in split} for split in corpus.splits.values()]
    assert sum(map(len, groups)) == len(set().union(*groups)) == 20
    assert corpus.synthetic


def test_the_smallest_set_fills_every_split(tmp_path):
    assert [len(split) for split in Demo(size=6, seed=0).load(tmp_path).splits.values()] == [2, 2, 2]


def test_labels_captions_and_regions_agree(corpus):
    sizes = {style.concept.cui: style.size for style in MODALITIES.values()}
    words = {finding.concept.cui: kind for kind, finding in FINDINGS.items()}
    for record in records(corpus):
        with Image.open(record.images[0].path) as image:
            assert image.size == sizes[record.concepts[0]]
        assert set(record.concepts) <= corpus.concept_names.keys() & corpus.concept_types.keys()
        assert corpus.regions[record.id].keys() == words.keys() & set(record.concepts)
        for cui, (left, _, right, _) in corpus.regions[record.id].items():
            side = re.search(rf"{words[cui]}s? on the (\w+)", record.captions[0])[1]
            assert side == ("right" if (left + right) / 2 < 0.5 else "left")


@pytest.mark.parametrize("modality", MODALITIES)
def test_a_finding_changes_its_box_and_nothing_else(modality):
    for seed in range(8):
        case = invent_case(modality, Random(seed))
        plain = np.asarray(phantom.draw_phantom(replace(case, findings={}), seed), dtype=int)
        change = np.abs(np.asarray(phantom.draw_phantom(case, seed), dtype=int) - plain)
        height, width = change.shape
        for left, top, right, bottom in case.findings.values():
            assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1
            box = change[
                round(top * height) : round(bottom * height), round(left * width) : round(right * width)
            ]
            assert box.mean() > 15
            box[:] = 0
        assert not change.any()


def test_non_visual_concepts_follow_each_other_and_nothing_that_is_drawn():
    random = Random(0)
    cases = [invent_case(modality, random) for modality in list(MODALITIES) * 500]

    def p_value(first, second):
        table = np.zeros((2, 2))
        for case in cases:
            table[int(first in case.concepts), int(second in case.concepts)] += 1
        return chi2_contingency(table).pvalue

    styles = [style.concept.cui for style in MODALITIES.values()]
    findings = [finding.concept.cui for finding in FINDINGS.values()]
    assert p_value(*NON_VISUAL[:2]) < 1e-50 and p_value(*NON_VISUAL[1:]) < 1e-50
    assert min(p_value(a, b) for a in NON_VISUAL for b in styles + findings) > 1e-3
    assert min(p_value(a, b) for a in findings for b in styles) > 1e-3


def test_the_seed_alone_decides_the_set(tmp_path):
    first = contents(Demo(size=6, seed=0).load(tmp_path / "a"))
    assert contents(Demo(size=6, seed=0).load(tmp_path / "b")) == first
    assert contents(Demo(size=6, seed=1).load(tmp_path / "a")) != first


def test_concurrent_runs_draw_once(tmp_path, monkeypatch):
    drawn, draw = [], phantom.draw_phantom
    monkeypatch.setattr(phantom, "draw_phantom", lambda *given: drawn.append(given) or draw(*given))
    with ThreadPoolExecutor(3) as pool:
        corpora = list(pool.map(lambda _: Demo(size=12, seed=0).load(tmp_path), range(3)))
    assert corpora[0] == corpora[1] == corpora[2] == Demo(size=12, seed=0).load(tmp_path)
    assert len(drawn) == 12


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize("victim", ["cases.json", "demo_00003.jpg"])
def test_a_damaged_or_unfinished_set_is_drawn_again(tmp_path, damage, victim):
    whole = contents(Demo(size=6, seed=0).load(tmp_path))
    damage(next(tmp_path.rglob(victim)))
    assert contents(Demo(size=6, seed=0).load(tmp_path)) == whole


@pytest.mark.parametrize(("size", "seed", "key"), [(5, 0, "size"), ("many", 0, "size"), (24, None, "seed")])
def test_bad_settings_are_named(size, seed, key):
    with pytest.raises(MedcapError, match=rf"data\.{key}="):
        Demo(size=size, seed=seed)
