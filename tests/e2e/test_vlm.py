"""model=vlm through the real commands, against plain transformers on tiny random models."""

import csv
import json
import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import medcap
from medcap import api
from medcap.commands.trained import open_split
from medcap.errors import MedcapError
from medcap.formats.answers import read_answers
from medcap.models.encoders.quantization import cpu_has_int8
from medcap.models.vlm import VlmDecoder, VlmEncoder
from tests.quick import metrics, rows, same, weights
from tests.vision_language_models import ARCHITECTURES, Plain, save_vlm

PROMPT = "Write a one-sentence caption for this medical image."
STEPS = 8
SIZES = [(70, 50), (40, 90), (64, 64), (33, 47)]
FINDINGS = ["nodule", "cyst", "mass in the left lung", "an effusion"]
ZERO_SHOT, RETRIEVAL = "experiment=vlm_zero_shot", "experiment=vlm_retrieval"
LORA = ("model=vlm", "decoder.rank=2", "data.batch_size=4", "keep=last", "optim.lr=0.01")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return cache(lambda kind="idefics3": save_vlm(tmp_path_factory.mktemp(kind), kind))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Six patients with two similar images each. Every caption names its own image, and two patients validate."""
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "caption", "labels", "patient", "split"])
        for patient in range(6):
            levels = random.integers(40, 216, (3, 3, 3))
            for view in "ab":
                noisy = (levels + random.integers(-20, 20, levels.shape)).astype(np.uint8)
                Image.fromarray(noisy).resize(SIZES[patient % 4]).save(folder / f"{patient}{view}.png")
                caption = f"Image {patient}{view} showing {FINDINGS[patient % 4]}."
                split = "train" if patient < 4 else "val"
                table.writerow([f"{patient}{view}.png", caption, f"sign{patient}", f"p{patient}", split])
    return folder


def data(folder, labels="labels.csv"):
    columns = ("data.caption_columns=caption", "data.label_columns=labels", "data.group_column=patient")
    return "data=table", f"data.labels={folder / labels}", f"data.images={folder}", *columns


@pytest.fixture
def train(cli, base, folder, tmp_path):
    def run(*arguments, kind="idefics3", out="run", code=0):
        given = (f"decoder.name={base(kind)}", *data(folder), f"search.max_length={STEPS}")
        outcome = cli("train", *given, *arguments, f"out={tmp_path / out}", code=code)
        return outcome.err if code else tmp_path / out

    return run


@pytest.fixture
def prompts(monkeypatch):
    """The text before the prompt, each time that the decoder is taught a record."""
    seen, forward = [], VlmDecoder.forward

    def watched(self, features, *arguments):
        seen.extend(zip((record.id for record in features.records), features.contexts, strict=True))
        return forward(self, features, *arguments)

    monkeypatch.setattr(VlmDecoder, "forward", watched)
    return seen


def captions(run):
    return {Path(row.id).stem: row.answer for row in read_answers(run / "predictions/val.csv", "captions")}


def adapter(run, name="best"):
    return weights(run, name, "decoder.adapter.")


@pytest.mark.parametrize(
    ("kind", "ours", "theirs"),
    [
        ("idefics3", "encoder.tiles=false", {"do_image_splitting": False}),
        *((kind, "encoder.tiles=null", {}) for kind in ARCHITECTURES),
    ],
)
def test_with_nothing_trained_the_captions_are_those_of_plain_transformers(
    train, base, folder, kind, ours, theirs
):
    run, plain = train(ZERO_SHOT, ours, kind=kind), Plain(base(kind), **theirs)
    images = sorted(folder.glob("*.png"))
    wanted = {path.stem: plain.caption(Image.open(path), PROMPT, STEPS) for path in images}
    assert len(set(wanted.values())) > 2
    assert {found.id: found.caption for found in medcap.load(run).predict(images)} == wanted
    assert captions(run) == {name: wanted[name] for name in ("4a", "4b", "5a", "5b")}


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_the_first_loss_is_that_of_plain_transformers_on_the_caption_alone(
    train, base, folder, prompts, kind
):
    arguments = ("data.batch_size=8", "trainer.max_epochs=2", "encoder.tiles=null", "model.examples=1")
    first, second = rows(train("model=vlm", "optim.lr=0.003", *arguments, kind=kind) / "history.csv")
    plain, truths = (
        Plain(base(kind)),
        {row["image"][:2]: row["caption"] for row in rows(folder / "labels.csv")},
    )
    sums, counts = zip(
        *(
            plain.loss(Image.open(folder / f"{name[:2]}.png"), f"{context}\n{PROMPT}", truths[name[:2]])
            for name, context in prompts[:8]
        ),
        strict=True,
    )
    assert float(first["loss/total"]) == pytest.approx(sum(sums) / sum(counts), rel=1e-5)
    assert float(second["loss/total"]) < float(first["loss/total"])


@pytest.mark.parametrize("kind", ["gemma3", "qwen3_vl"])
def test_prompts_of_different_lengths_share_a_batch(train, base, folder, kind):
    model, plain = (
        medcap.load(train(RETRIEVAL, "model.examples=2", "model.generation_batch=5", kind=kind)),
        Plain(base(kind)),
    )
    images, lengths = sorted(folder.glob("*.png")), set()
    for path, found in zip(images, model.predict(images), strict=True):
        lines = ["Captions of similar images:", *(f"- {own.answer}" for own in found.neighbours), PROMPT]
        assert len(lines) == 4 and found.caption == plain.caption(Image.open(path), "\n".join(lines), STEPS)
        lengths.add(len("".join(lines)))
    assert len(lengths) > 1


def test_no_training_prompt_comes_from_the_images_own_patient(train, prompts):
    train(*LORA, "model.examples=100", "model.concepts=100", "trainer.max_epochs=1")
    assert len(prompts) == 8
    for name, context in prompts:
        *examples, concepts = context.splitlines()[1:]
        others = sorted(set("0123") - {name[0]})
        assert sorted(line.split()[2] for line in examples) == [p + view for p in others for view in "ab"]
        assert sorted(concepts.removeprefix("Likely concepts: ").split("; ")) == [f"sign{p}" for p in others]


def test_nor_does_one_in_self_critical_training(train, prompts):
    given = (*LORA, "model.examples=100", "trainer.max_epochs=1", "select=rouge1")
    first = train(*given, out="first")
    prompts.clear()
    train(*given, "loss=self_critical", "loss.samples=2", f"init.model={first}")
    assert len(prompts) == 8 * 2
    for name, context in prompts:
        assert {line.split()[2][0] for line in context.splitlines()[1:]} == set("0123") - {name[0]}


def test_nor_does_a_later_one_where_the_patient_or_the_picture_is_known(cli, train, folder, tmp_path):
    run = train(RETRIEVAL, "model.examples=100")
    copy, unseen = medcap.load(run).predict([Image.open(folder / "1a.png"), folder / "4a.png"])
    assert {own.id[0] for own in copy.neighbours} == set("023") and len(unseen.neighbours) == 8
    similarities = [own.similarity for own in unseen.neighbours]
    assert similarities == sorted(similarities, reverse=True)
    Image.open(folder / "4a.png").rotate(90).save(tmp_path / "new.png")
    (tmp_path / "again.csv").write_text(
        "image,caption,labels,patient\nnew.png,A cyst.,sign,p2\n", encoding="utf-8"
    )
    page, again = tmp_path / "report.html", (*data(tmp_path, "again.csv"), "data.allow_shared_patients=true")
    cli("report", f"runs={run}", *again, "split=all", f"out={page}")
    shown = [patient for patient in "0123" if f"Image {patient}a showing" in page.read_text(encoding="utf-8")]
    assert shown and "2" not in shown
    model = medcap.load(run)
    opened = open_split(model, "all", again, trust=False, cache_dir=None, cache=False)
    (found,) = model.predictor.predict_all(opened.examples)
    assert {own.id[0] for own in found.neighbours} == set("013")


def test_concepts_are_the_commonest_of_the_nearest_and_go_by_name(cli, base, folder, tmp_path, prompts):
    table = (folder / "labels.csv").read_text(encoding="utf-8")
    (folder / "cuis.csv").write_text(table.replace("sign", "C000000"), encoding="utf-8")
    names = tmp_path / "names.csv"
    names.write_text(
        "CUI,Name\n" + "".join(f"C000000{p},name <image> {p}\n" for p in range(6)), encoding="utf-8"
    )
    given = (*LORA, f"decoder.name={base()}", *data(folder, "cuis.csv"), "trainer.max_epochs=1")
    given += (
        "model.examples=3",
        "model.example_words=2",
        "model.concepts=1",
        "model.voters=3",
        "search.max_length=2",
    )
    assert "data.names=FILE" in cli("train", *given, f"out={tmp_path / 'unnamed'}", code=2).err
    cli("train", *given, f"data.names={names}", f"out={tmp_path / 'run'}")
    assert len(prompts) == 8
    for _, context in prompts:
        _, *examples, concepts = context.splitlines()
        patients = [line.removeprefix("- Image ")[:-1] for line in examples]
        assert concepts == f"Likely concepts: name <image> {max(patients, key=patients.count)}"


def test_the_checkpoint_holds_the_adapter_and_peft_gives_its_captions(train, base, folder):
    import peft

    run = train(*LORA, "decoder.targets=[q_proj,down_proj]", "decoder.alpha=6")
    for name in ("best", "last"):
        others = weights(run, name).keys() - adapter(run, name).keys()
        assert others == {"encoder.mean", "encoder.std", "decoder._extra_state"}
    assert sum(own.numel() for own in adapter(run).values()) == 2 * 2 * 2 * (32 + 32)
    plain = Plain(base(), do_image_splitting=False)
    before = {
        name: plain.caption(Image.open(folder / f"{name}.png"), PROMPT, STEPS) for name in captions(run)
    }
    config = peft.LoraConfig(r=2, lora_alpha=6, target_modules=r".*text_model.*(q|down)_proj")
    state = {k.removeprefix("decoder.adapter.").replace("/", "."): v for k, v in adapter(run).items()}
    assert (
        not peft.inject_adapter_in_model(config, plain.network).load_state_dict(state, False).unexpected_keys
    )
    after = {name: plain.caption(Image.open(folder / f"{name}.png"), PROMPT, STEPS) for name in before}
    assert captions(run) == after != before


def test_the_checkpoint_needs_the_same_revision_of_its_base_model(cli, folder, tmp_path):
    own, run = save_vlm(tmp_path / "base"), tmp_path / "run"
    given = (*LORA, f"decoder.name={own}", *data(folder), "trainer.max_epochs=1", "search.max_length=2")
    cli("train", *given, f"out={run}")
    save_vlm(own, seed=1)
    assert "not those of revision sha256:" in cli("evaluate", f"run={run}", code=2).err
    assert "belong to revision" in cli("train", *given, f"init.model={run}", f"out={run}2", code=2).err
    shutil.rmtree(own)
    with pytest.raises(MedcapError, match="needs its base model"):
        medcap.load(run)


def test_a_hub_model_is_pinned_to_its_commit(cli, base, folder, tmp_path, monkeypatch):
    from huggingface_hub import constants

    stored, first, second = tmp_path / "hub/models--owner--model", "a" * 40, "b" * 40
    shutil.copytree(base(), stored / "snapshots" / first)
    save_vlm(stored / "snapshots" / second, seed=1)
    (stored / "refs").mkdir()
    (stored / "refs/main").write_text(first, encoding="ascii")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    given = ("train", ZERO_SHOT, "decoder.name=owner/model", *data(folder), f"search.max_length={STEPS}")
    cli(*given, f"out={tmp_path / 'old'}")
    (stored / "refs/main").write_text(second, encoding="ascii")
    cli(*given, f"out={tmp_path / 'new'}")
    model = medcap.load(tmp_path / "old")
    assert model.predictor.recipe["decoder"]["revision"] == first
    found = {one.id: one.caption for one in model.predict(sorted(folder.glob("[45]*.png")))}
    assert found == captions(tmp_path / "old") != captions(tmp_path / "new")


def test_resuming_and_going_without_the_cache_change_nothing(cli, train, monkeypatch):
    arguments = (*LORA, "model.examples=2", "decoder.dropout=0.1")
    whole, live = train(*arguments, out="whole"), train(*arguments, "cache=false", out="live")
    monkeypatch.setattr(VlmEncoder, "read", None)  # From here on, every image must come from the cache.
    broken = train(*arguments, "trainer.max_epochs=1", out="broken")
    assert not same(adapter(broken), adapter(whole))
    cli("train", f"resume={broken}", "trainer.max_epochs=2")
    assert same(adapter(broken), adapter(whole)) and same(adapter(live), adapter(whole))


def test_two_processes_match_one(train):
    arguments = (*LORA, "model.examples=2", "optim=sgd_2017", "trainer.max_epochs=1")
    one, two = (
        train(*arguments, out="one"),
        train(*arguments, "trainer=ddp_cpu", "trainer.devices=2", out="two"),
    )
    assert any(own.any() for key, own in adapter(one).items() if "lora_B" in key)
    torch.testing.assert_close(adapter(two), adapter(one), rtol=0, atol=1e-5)


def test_a_sweep_makes_an_ensemble_and_a_run_starts_another(cli, train, tmp_path):
    sweep = train("-m", *LORA, "model.examples=0,2", "trainer.max_epochs=1", "callbacks=weight_averaging")
    members = sorted(path.parent for path in sweep.glob("*/metrics.json"))
    cli("ensemble", f"runs={sweep}", f"out={tmp_path / 'both'}")
    said = [captions(member) for member in members]
    both = captions(tmp_path / "both")
    assert len(both) == 4 and all(both[name] in (said[0][name], said[1][name]) for name in both)
    again = train(*LORA, f"init.model={members[0]}", "optim.lr=1e-12", "trainer.max_epochs=1", out="again")
    assert captions(again) == said[0]


def test_a_concept_run_steers_it_and_its_prompt_keeps_the_examples(cli, train, folder, tmp_path, monkeypatch):
    writer, guide, contexts, start = train(RETRIEVAL), tmp_path / "guide", [], VlmDecoder.start
    cli("train", "model=knn", "encoder=tiny", *data(folder), f"out={guide}")
    monkeypatch.setattr(
        VlmDecoder, "start", lambda own, given: contexts.extend(given.contexts) or start(own, given)
    )
    members = (f"model.captions_run={writer}", f"model.concepts_run={guide}", "model.min_count=1")
    cli(
        "train",
        "model=concept_guided",
        *members,
        *data(folder),
        "search.max_length=3",
        f"out={tmp_path / 'both'}",
    )
    assert len(contexts) == 4 and all(context.count("\n- Image") == 3 for context in contexts)


def test_a_beam_of_one_is_greedy_and_a_wide_one_does_not_depend_on_the_batch(train, folder):
    run, images = train(RETRIEVAL, kind="qwen3_vl"), sorted(folder.glob("[45]*.png"))
    narrow = train(
        RETRIEVAL, "search=beam", "search.width=1", "search.no_repeat_ngram=0", kind="qwen3_vl", out="1"
    )
    assert captions(narrow) == captions(run)
    for search, size in (("beam", "width"), ("consensus", "samples"), ("expected_rouge", "samples")):
        wide = train(RETRIEVAL, f"search={search}", f"search.{size}=3", kind="qwen3_vl", out=search)
        model = medcap.load(wide)
        assert {path.stem: model.predict(path)[0].caption for path in images} == captions(wide)


def test_the_options_for_pictures_take_effect(train, base, folder):
    image, plain = Image.open(folder / "5a.png"), Plain(base("qwen3_vl"))
    shrunk = train(ZERO_SHOT, "encoder.image_size=45", kind="qwen3_vl", out="shrunk")
    assert captions(shrunk)["5a"] == plain.caption(image.resize((20, 45)), PROMPT, STEPS)
    square = train(ZERO_SHOT, "encoder.image_size=48", "encoder.stretch=true", kind="qwen3_vl", out="square")
    assert captions(square)["5a"] == plain.caption(image.resize((48, 48)), PROMPT, STEPS)
    mixed = [("study", [image, Image.open(folder / "4a.png")])]
    assert len(list(medcap.load(square).stream(mixed))) == 1
    with pytest.raises(MedcapError, match=r"encoder\.stretch=true"):
        list(medcap.load(shrunk).stream(mixed))
    small = train(ZERO_SHOT, "+encoder.processor={image_seq_len:1,max_image_size:{longest_edge:16}}")
    plain = Plain(base(), do_image_splitting=False, max_image_size={"longest_edge": 16})
    plain.processor.image_seq_len = 1
    assert captions(small)["5a"] == plain.caption(image, PROMPT, STEPS)


@pytest.mark.parametrize(
    "option", ["decoder.dtype=bfloat16", "trainer.precision=bf16-mixed", "encoder.quantize=int8"]
)
def test_lower_precision_gives_nearly_the_same_loss(train, option):
    if "int8" in option and not cpu_has_int8():
        pytest.skip("this processor has no int8 kernel")
    runs = [train(*LORA, "trainer.max_epochs=1", *own, out=str(len(own))) for own in ((), (option,))]
    full, low = (float(rows(run / "history.csv")[0]["loss/total"]) for run in runs)
    assert low == pytest.approx(full, rel=0.05) and low != full
    assert {own.dtype for own in adapter(runs[1]).values()} == {torch.float32}


@pytest.mark.parametrize(("precision", "dtype"), [("32", torch.float32), ("bf16-mixed", torch.bfloat16)])
def test_the_frozen_base_is_held_once_in_the_precision_that_it_runs_in(train, monkeypatch, precision, dtype):
    forward, copies = VlmDecoder.forward, []

    def watched(self, *arguments):
        frozen = [p for p in self.network.parameters() if not p.requires_grad and p.dim() == 2]
        assert {p.dtype for p in frozen} == {dtype}
        held = {p.untyped_storage().data_ptr() for p in frozen}

        def note(saved):
            is_weight = any(
                p.shape == saved.T.shape and torch.equal(p.to(saved.dtype), saved.T) for p in frozen
            )
            copies.extend([saved.untyped_storage().data_ptr() not in held] * is_weight)

        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: (t.dim() == 2 and note(t), t)[1], lambda t: t
        ):
            return forward(self, *arguments)

    monkeypatch.setattr(VlmDecoder, "forward", watched)
    monkeypatch.setenv("MEDCAP_ONEDNN", "0")
    train(*LORA, "trainer.max_epochs=1", f"trainer.precision={precision}")
    assert copies and not any(copies)


def test_the_module_trains_under_a_plain_trainer(base, folder, tmp_path):
    from pytorch_lightning import Trainer

    given = ("model=vlm", f"decoder.name={base()}", *data(folder), "search.max_length=4", "optim.lr=0.01")
    module, datamodule = api.build(*given)
    image, plain = Image.open(folder / "4a.png"), Plain(base(), do_image_splitting=False)
    untrained = medcap.load(api.save(module, tmp_path / "untrained.ckpt"))
    assert untrained.predict(image)[0].caption == plain.caption(image, PROMPT, 4)
    Trainer(max_epochs=2, logger=False, enable_checkpointing=False, accelerator="cpu").fit(module, datamodule)
    trained = medcap.load(api.save(module, tmp_path / "trained.ckpt"))
    assert trained.predict(image)[0].caption != plain.caption(image, PROMPT, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("decoder.rank=0", "experiment=vlm_zero_shot"),
        ("decoder.rank=-1", "decoder.rank=-1"),
        ("decoder.targets=[q_prj]", "Did you mean 'q_proj'"),
        ("decoder.dtype=int4", "float32, bfloat16 or float16"),
        ("decoder.prompt=<image>", "plain words"),
        ("encoder=tiny", "Leave encoder= out"),
        ("codec=words", "Leave encoder= and codec= out"),
        ("encoder.dtype=bfloat16", "are one model"),
        ("schedule=end_to_end", "Leave schedule= and augment= out"),
        ("augment=light", "Leave schedule= and augment= out"),
        ("task=concepts", "task=captions"),
        ("model.examples=-1", "model.examples=-1"),
        ("+encoder.processor.trust_remote_code=true", "has no setting"),
        ("+encoder.processor.image_seq_len=9", "leaves room for 9"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_begins(train, tmp_path, arguments, message):
    assert message in train("model=vlm", arguments, code=2)
    assert not (tmp_path / "run").exists()


def test_other_kinds_of_model_are_refused_and_their_code_is_not_run(cli, base, tmp_path):
    from tests.language_models import save_language_model

    def refusal(name):
        return cli("train", "model=vlm", f"decoder.name={name}", f"out={tmp_path / 'run'}", code=2).err

    assert "not a chat model that reads images" in refusal(save_language_model(tmp_path / "lm"))
    own = shutil.copytree(base(), tmp_path / "own")
    (own / "chat_template.jinja").unlink()
    assert "no processor with a chat template" in refusal(own)
    (own / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')", encoding="utf-8")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (own / "config.json").write_text(json.dumps(config), encoding="utf-8")
    assert "own code is never run" in refusal(own) and not (tmp_path / "ran").exists()


def test_a_model_that_stored_features_would_change_is_refused(train, monkeypatch):
    whole = VlmEncoder.image_outputs
    monkeypatch.setattr(VlmEncoder, "image_outputs", lambda self, grid, counts: whole(self, grid / 2, counts))
    assert "answers differently" in train(ZERO_SHOT, code=2)


def test_only_lora_needs_peft(train, base, monkeypatch):
    base()
    monkeypatch.setitem(sys.modules, "peft", None)
    assert 'pip install ".[vlm]"' in train("model=vlm", code=2)
    assert metrics(train(ZERO_SHOT))["images"] == 4
