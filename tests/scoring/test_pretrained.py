"""BLEURT and similarity, with tiny stand-ins of random weights. The published models are not tested."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

from medcap.errors import MedcapError
from medcap.scoring import ScoreRules, per_image
from tests.scoring import samples

transformers = pytest.importorskip("transformers")
sentencepiece = pytest.importorskip("sentencepiece")
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_pieces(path, **options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*samples.captions(200, 0), "number"]),
        model_writer=(model := io.BytesIO()),
        vocab_size=50,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    return str(path)


def test_bleurt_is_the_networks_output_for_the_cleaned_pair(tmp_path):
    file = write_pieces(tmp_path / "spm.model", control_symbols=["[CLS]", "[SEP]"])
    pieces = sentencepiece.SentencePieceProcessor(model_file=file)
    settings = {**SIZES, "vocab_size": 50, "max_position_embeddings": 40, "initializer_range": 0.5}
    torch.manual_seed(0)
    config = transformers.RemBertConfig(**settings, input_embedding_size=8, num_labels=1)
    network = transformers.RemBertForSequenceClassification(config).eval()
    published = {
        key.replace("rembert.", "bleurt.").replace("hidden_mapping_in", "projection"): value
        for key, value in network.state_dict().items()
    }
    torch.save(
        published | {"bleurt.embeddings.position_ids": torch.arange(40)}, tmp_path / "pytorch_model.bin"
    )
    (tmp_path / "config.json").write_text(
        json.dumps({**settings, "model_type": "bleurt", "embedding_size": 8}), "utf-8"
    )

    def alone(wanted, given):
        wanted, given = pieces.encode(wanted), pieces.encode(given)
        while len(wanted) + len(given) > 37:
            (wanted if len(wanted) > len(given) else given).pop()
        first, separator = pieces.piece_to_id(["[CLS]", "[SEP]"])
        tokens = torch.tensor([[first, *wanted, separator, *given, separator]])
        return network(
            tokens, token_type_ids=(torch.arange(tokens.numel()) > len(wanted) + 1).long()[None]
        ).logits.item()

    long, longer = "left lobe " * 30, "the mass of a scan " * 30
    truth = [("A 3 cm Mass.",), ("scan", "lesion"), ("",), ("a",), (longer,), (long,)]
    answers = ["the Lobe!", "", "", long, "ct", longer]
    expected = [alone("a number cm mass", "the lobe"), max(alone("scan", ""), alone("lesion", "")), 1]
    expected += [alone("a", long), alone(longer, "ct"), alone(long, longer)]
    rules = ScoreRules(bleurt_model=str(tmp_path), device="cpu")
    assert per_image("bleurt", truth, answers, rules=rules) == pytest.approx(expected, abs=1e-4)


@pytest.fixture
def pictures(tmp_path):
    (folder := tmp_path / "images").mkdir()
    noise = np.random.default_rng(0).integers(256, size=(8, 2, 2, 3), dtype=np.uint8)
    for at, pixels in enumerate(noise):
        Image.fromarray(pixels).resize((32, 32)).save(folder / f"scan{at}.png")
    return sorted(folder.iterdir())


def score_files(cli, tmp_path, answers, *options, code=0):
    for name, texts in (("truth", ["CT"] * len(answers)), ("run", answers)):
        rows = [f'scan{at},"{text}"' for at, text in enumerate(texts)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["ID,Caption", *reversed(rows)]), "utf-8")
    files = f"truth={tmp_path / 'truth.csv'}", f"predictions={tmp_path / 'run.csv'}"
    return cli("score", "task=captions", *files, "json=true", *options, code=code)


def test_similarity_is_the_weighted_cosine_of_a_dual_encoder(cli, tmp_path, pictures):
    (folder := tmp_path / "siglip").mkdir()
    text, vision = {**SIZES, "vocab_size": 50, "max_position_embeddings": 12}, {**SIZES, "image_size": 32}
    torch.manual_seed(0)
    network = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=text, vision_config=vision)
    ).eval()
    processor = transformers.SiglipProcessor(
        transformers.SiglipImageProcessor(size={"height": 32, "width": 32}),
        transformers.SiglipTokenizer(write_pieces(tmp_path / "spiece.model"), model_max_length=12),
    )
    answers, images = samples.captions(8, 1), [Image.open(path).convert("RGB") for path in pictures]
    inputs = processor(
        text=answers, images=images, padding="max_length", truncation=True, return_tensors="pt"
    )
    # Centred text vectors give cosines of both signs.
    network.text_model.head.bias.data -= network(**inputs).text_model_output.pooler_output.mean(0).detach()
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    found = network(**inputs)
    cosines = (found.image_embeds @ found.text_embeds.T).detach()
    assert cosines.diagonal().min() < 0 < cosines.diagonal().max()
    options = "scores=[similarity]", f"images={pictures[0].parent}", f"similarity_model={folder}"
    metrics, table = json.loads(score_files(cli, tmp_path, answers, *options).out), 2.5 * cosines.clamp(min=0)
    assert metrics["similarity"] == pytest.approx(table.diagonal().mean().item(), abs=1e-5)
    assert metrics["similarity_gain"] == pytest.approx(
        (table.diagonal().mean() - table.mean()).item(), abs=1e-5
    )


STAND_IN = """
import base64, io, torch, PIL.Image

class MedImageInsight:
    def __init__(self, model_dir, vision_model_name, language_model_name): ...
    def load_model(self):
        self.model = torch.nn.Identity()
    def encode(self, images=(), texts=()):
        colours = [PIL.Image.open(io.BytesIO(base64.b64decode(image))).getpixel((0, 0)) for image in images]
        return {"image_embeddings": colours, "text_embeddings": [(len(text), 0, 0) for text in texts]}
"""


def test_a_model_that_brings_code_runs_only_when_trusted(cli, tmp_path, pictures):
    (tmp_path / "medimageinsightmodel.py").write_text(STAND_IN, "utf-8")
    Image.new("RGB", (8, 8), (30, 40, 0)).save(pictures[0])
    options = "scores=[similarity]", f"images={pictures[0].parent}", f"similarity_model={tmp_path}"
    assert "trust=true" in score_files(cli, tmp_path, ["CT"], *options, code=2).err
    metrics = json.loads(score_files(cli, tmp_path, ["CT"], *options, "trust=true").out)
    assert metrics["similarity"] == pytest.approx(2.5 * 3 / 5)
    assert (
        "no image for 1 id(s)" in score_files(cli, tmp_path, ["CT"] * 9, *options, "trust=true", code=2).err
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["scores=[similarity]"], "Add images=DIR"),
        (["images=."], "images= has no effect"),
        (["bleurt_model=."], "bleurt_model= has no effect"),
        (["claim_vocabulary=words.yaml"], "scores=[claim_f1]"),
        (["claim_vocabulary=words.yaml", "scores=[consistency]"], "Cannot read the claim vocabulary"),
    ],
)
def test_options_that_cannot_take_effect_are_refused(cli, tmp_path, options, message):
    assert message in score_files(cli, tmp_path, ["CT"], *options, code=2).err


def test_a_folder_with_no_model_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(MedcapError, match="bleurt_model="):
        per_image("bleurt", [("a",)], ["a"], rules=ScoreRules(bleurt_model=str(tmp_path)))
