"""Checkpoints outlive the version of transformers that saved them.

`transformers_5_0_0` holds tiny random models, trained on the synthetic demo set by medcap's first release under that
version, and in `outputs.pt` what they computed there. Later versions rename or split the weights of all three.
"""

from pathlib import Path

import pytest
import torch

import medcap
from medcap.inference.checkpoint import Checkpoint
from medcap.models import Features
from tests.quick import rows

transformers = pytest.importorskip("transformers")
STORED = Path(__file__).with_name("transformers_5_0_0")
IMAGES = torch.randint(256, (2, 3, 32, 32), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["siglip", "dinov2", "gpt_neox"])
def test_an_older_checkpoint_gives_the_same_outputs(name, cli, tmp_path):
    predictor = medcap.load(STORED / f"{name}.ckpt").predictor
    if name == "gpt_neox":
        features, tokens = Features(1, {"pooled": torch.ones(1, 32)}), torch.tensor([[1, 5, 6]])
        found = {"logits": predictor.decoder(features, tokens, torch.tensor([3])).logits}
    else:
        found = predictor.encoder(IMAGES, ("grid", "pooled")).tensors
    torch.testing.assert_close(found, torch.load(STORED / "outputs.pt")[name], rtol=2e-3, atol=1e-4)
    cli("evaluate", f"run={STORED / name}.ckpt", f"out={tmp_path}")
    assert rows(tmp_path / "predictions/test.csv")


def test_weights_that_cannot_be_placed_are_refused_with_the_versions(tmp_path):
    def refusal(content):
        torch.save(content, tmp_path / "other.ckpt")
        with pytest.raises(medcap.MedcapError) as raised:
            medcap.load(tmp_path / "other.ckpt")
        return str(raised.value)

    model = medcap.load(STORED / "siglip.ckpt")
    Checkpoint.of(model.predictor, model.about).save(tmp_path / "new.ckpt")
    content, installed = torch.load(tmp_path / "new.ckpt"), f"transformers {transformers.__version__}"
    assert content["medcap"]["libraries"]["transformers"] == transformers.__version__
    key = next(key for key in content["state"] if key.endswith("q_proj.weight"))
    content["state"][key.replace("q_proj", "unheard_of")] = content["state"].pop(key)
    assert "altered" in refusal(content)
    content["medcap"]["libraries"]["transformers"] = "99.0"
    assert installed in (message := refusal(content)) and "pip install transformers==99.0" in message
    del content["medcap"]["libraries"]
    assert installed in (message := refusal(content)) and "altered" not in message
