import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from medcap import MedcapError
from medcap.config.compose import compose_config
from medcap.inference.builder import Builder, saved
from medcap.models import Encoder, TimmEncoder


def configured(name, *overrides):
    settings = compose_config([f"encoder={name}", *overrides])["encoder"]
    return Builder(trusted=False).component(settings, Encoder, "encoder").eval()


def pictures(size):
    return torch.randint(
        256, (1, 3, size, size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )


def test_vgg16_gives_the_fourth_pooling_layer_of_a_torchvision_weights_file(tmp_path):
    trunk = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    for layer in trunk:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save({f"features.{key}": value for key, value in trunk.state_dict().items()}, tmp_path / "vgg.pth")
    encoder = configured("vgg16", f"encoder.weights='{tmp_path / 'vgg.pth'}'")
    pools = [index for index, layer in enumerate(trunk) if isinstance(layer, torch.nn.MaxPool2d)]
    pixels = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(
        pictures(224) / 255
    )
    with torch.no_grad():
        expected = trunk[: pools[3] + 1](pixels)
        grid = encoder(pictures(224), ["grid"])["grid"]
    assert expected.shape == (1, 512, 14, 14)
    torch.testing.assert_close(grid, expected.flatten(2).transpose(1, 2), rtol=2e-3, atol=1e-3)
    assert list(encoder.stages()) == ["stage1", "stage2", "stage3", "stage4"]


def test_the_default_encoder_has_the_papers_grid_and_its_stages_cover_every_parameter():
    encoder = configured("resnet18", "encoder.pretrained=false")
    assert (encoder.spec.grid, encoder.spec.widths) == (
        (14, 14),
        {"grid": 512, "pooled": 512, "logits": 1000},
    )
    stages = encoder.stage_parameters()
    assert sum(map(len, stages.values())) == len(list(encoder.parameters()))
    assert [id(p) for p in stages["stage3"]] == [id(p) for p in encoder.network.layer2.parameters()]


def test_inception_is_usable_when_random_and_loads_from_a_file(tmp_path):
    random = configured("inception_v3", "encoder.pretrained=false")
    save_file({k: v.contiguous() for k, v in random.network.state_dict().items()}, tmp_path / "i.safetensors")
    loaded = configured("inception_v3", f"encoder.weights='{tmp_path / 'i.safetensors'}'")
    with torch.no_grad():
        logits = random(pictures(299), ["logits"])["logits"]
        assert torch.equal(logits, loaded(pictures(299), ["logits"])["logits"])
    assert logits.shape == (1, 1000) and 0 < logits.abs().max() < 1e4


@pytest.mark.parametrize(("name", "grid"), [("test_vit", (4, 4)), ("test_convnext", (2, 2))])
def test_other_families_give_a_grid_and_rebuild_from_their_saved_settings(name, grid):
    settings = {"_target_": "medcap.models.TimmEncoder", "name": name, "pretrained": False, "image_size": 64}
    encoder = Builder(trusted=False).component(settings, Encoder, "encoder")
    again = Builder(trusted=False, restoring=True).component(saved(settings, encoder), Encoder, "encoder")
    again.load_state_dict(encoder.state_dict())
    assert encoder.spec.grid == grid
    assert (again.spec, again.identity) == (encoder.spec, encoder.identity)


def test_weights_of_another_network_or_no_network_are_refused(tmp_path):
    torch.save(timm.create_model("test_convnext").state_dict(), tmp_path / "other.pth")
    (tmp_path / "page.pth").write_text("<html>404</html>", encoding="utf-8")
    for name, message in [
        ("other", "does not fit test_resnet"),
        ("page", "Cannot read"),
        ("absent", "no file"),
    ]:
        with pytest.raises(MedcapError, match=message):
            TimmEncoder("test_resnet", pretrained=True, weights=str(tmp_path / f"{name}.pth"))


def test_weights_with_another_head_load_and_offer_no_logits(tmp_path):
    network = timm.create_model("test_resnet", num_classes=3)
    torch.save(network.state_dict(), tmp_path / "tuned.pth")
    encoder = TimmEncoder("test_resnet", pretrained=True, weights=str(tmp_path / "tuned.pth"))
    assert torch.equal(encoder.network.conv1[0].weight, network.conv1[0].weight)
    with pytest.raises(MedcapError, match="no 'logits'"):
        encoder.spec.width("logits")


def test_features_beyond_half_precision_are_refused():
    encoder = configured("tiny")
    with torch.no_grad():
        encoder.blocks[0][0].weight *= 1e9
        with pytest.raises(MedcapError, match="outside half precision"):
            encoder(pictures(32), ["grid"])


def test_a_clip_file_warns_until_its_normalisation_is_given(tmp_path, caplog):
    network = timm.create_model("vit_tiny_patch16_224", depth=1, num_classes=0).eval()
    save_file({f"visual.trunk.{k}": v for k, v in network.state_dict().items()}, tmp_path / "c.safetensors")
    own = ("encoder.name=vit_tiny_patch16_224", "+encoder.arguments.depth=1")
    own += (f"encoder.weights='{tmp_path / 'c.safetensors'}'",)
    mean, std = [0.48, 0.46, 0.41], [0.27, 0.26, 0.28]
    encoder = configured("timm", *own, f"encoder.mean={mean}", f"encoder.std={std}")
    assert not caplog.records
    wanted = network(torchvision.transforms.Normalize(mean, std)(pictures(224) / 255))
    torch.testing.assert_close(encoder(pictures(224), ["pooled"])["pooled"], wanted, rtol=2e-3, atol=1e-4)
    configured("timm", *own)
    assert "encoder.mean and encoder.std" in caplog.text


@pytest.mark.parametrize("wrong", ["mean=0.5", "mean=[1,2]", "mean=[a,b,c]", "std=[1,0,1]", "std=[1,nan,1]"])
def test_a_normalisation_that_cannot_work_is_refused(wrong):
    with pytest.raises(MedcapError, match="three numbers each"):
        configured("timm", "encoder.name=test_resnet", "encoder.pretrained=false", f"encoder.{wrong}")


def test_a_normalisation_for_bytes_gets_a_warning(caplog):
    configured("timm", "encoder.name=test_resnet", "encoder.pretrained=false", "encoder.mean=[124,116,104]")
    assert "divide them by 255" in caplog.text
