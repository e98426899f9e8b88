import pytest

HUGE = 10**9
CASES = [
    *(("tagger", "tiny", f"encoder.{key}={HUGE}") for key in ("image_size", "resize", "width")),
    *(("knn", encoder, "encoder.image_size=100000") for encoder in ("resnet18", "siglip_base")),
    *(("attn_lstm", "tiny", f"decoder.{key}_size={HUGE}") for key in ("embedding", "hidden", "attention")),
    *(("nic", "tiny", f"decoder.{key}") for key in (f"embedding_size={HUGE}", "layers=100000", "layers=0")),
    *(("transformer", "tiny", f"decoder.{key}") for key in ("hidden_size=80000", f"layers={HUGE}")),
    ("transformer", "tiny", "decoder.layers=60 decoder.hidden_size=8000"),
]


@pytest.mark.parametrize(("model", "encoder", "sizes"), CASES)
def test_an_absurd_size_is_refused_by_name(cli, tmp_path, model, encoder, sizes):
    arguments = (f"model={model}", f"encoder={encoder}", *sizes.split(), f"out={tmp_path / 'run'}")
    message = cli("train", *arguments, code=2).err
    assert all(size in message for size in sizes.split()) and "at most" in message
    assert not (tmp_path / "run").exists()
