"""Every numeric option of the searches, codecs and models has a range."""

import pytest

from medcap.config.compose import compose_config

CHOICES = [
    *(("search", f"search={name}") for name in ("greedy", "beam", "expected_f1", "marginal")),
    *(("search", f"task=captions search={name}") for name in ("consensus", "expected_rouge")),
    ("codec", "codec=concepts"),
    ("codec", "task=captions"),
    ("codec", "model=pretrained_lm"),
    *(("model", f"model={name}") for name in ("tagger", "knn", "kernel", "phrases", "claims")),
    ("model", "model=concept_guided model.captions_run=a model.concepts_run=b"),
]


@pytest.mark.parametrize(("group", "choice"), CHOICES)
def test_a_huge_negative_or_undefined_number_is_refused_by_name(cli, tmp_path, group, choice):
    numeric = [
        key
        for key, value in compose_config(choice.split())[group].items()
        if type(value) in (int, float, list) or key.startswith(("max_", "no_repeat"))
    ]
    encoder = () if "concept_guided" in choice else ("encoder=tiny",)
    assert numeric
    for key in numeric:
        for value in (10**20, -1000, "nan", "inf"):
            wrong = f"{group}.{key}={value}"
            outcome = cli("train", *choice.split(), *encoder, wrong, f"out={tmp_path / 'run'}", code=2)
            assert f"{group}.{key}" in outcome.err, wrong
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        "search=beam search.width=1000000",
        "search=beam search.length_penalty=1000",
        "search=expected_f1 search.samples=1000000",
        "task=captions search=consensus search.samples=2000",
        "model=knn task=captions model.k=[5,2000]",
        "model=kernel model.penalty=[1,1e-300]",
    ],
)
def test_the_message_gives_the_limit(cli, tmp_path, arguments):
    outcome = cli("train", "encoder=tiny", *arguments.split(), f"out={tmp_path / 'run'}", code=2)
    assert arguments.split()[-1].partition("=")[0] in outcome.err and "at most" in outcome.err
