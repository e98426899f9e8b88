"""The biomedical presets against their makers' libraries, with random weights, and a hub that refuses a model."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from PIL import Image
from safetensors.torch import save

from medcap.features.cache import encoder_key
from medcap.features.pixels import load_square
from medcap.inference.builder import Builder
from medcap.models import Encoder, HfEncoder, OpenClipEncoder
from medcap.models.framing import Framing

ROOT = Path(__file__).resolve().parents[2]
NARROW = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {"context_length": 4, "vocab_size": 10, "width": 8, "heads": 1, "layers": 1}


def preset(word, **changes):
    with initialize_config_dir(str(ROOT / "conf"), version_base=None):
        settings = OmegaConf.to_container(compose(f"encoder/{word}").encoder)
    return Builder(trusted=True).component(settings | changes, Encoder, "encoder").eval()


def picture(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8))


def check(encoder, image, grid, pooled, tolerance=1e-4):
    with torch.no_grad():
        found = encoder(load_square(image, encoder.framing)[None], ("grid", "pooled"))
    torch.testing.assert_close(found["grid"], grid, rtol=2e-3, atol=tolerance)
    torch.testing.assert_close(found["pooled"], pooled, rtol=2e-3, atol=tolerance)


@torch.no_grad()
def test_biomedclip_at_full_size_from_a_file_alone(tmp_path):
    open_clip = pytest.importorskip("open_clip")
    vision = {"timm_model_name": "vit_base_patch16_224", "timm_pool": "", "timm_proj": "linear"}
    model, image = open_clip.CustomTextCLIP(512, vision, TEXT).eval(), picture(231, 224)
    pixels = open_clip.image_transform(224, is_train=False)(image)[None]
    torch.save(model.state_dict(), weights := tmp_path / "open_clip_pytorch_model.bin")
    encoder = preset("biomedclip", weights=str(weights))
    weights.unlink()
    check(encoder, image, model.visual.trunk.forward_features(pixels)[:, 1:], model.encode_image(pixels))
    assert (encoder.spec.grid, encoder.spec.widths["pooled"]) == ((14, 14), 512)


@pytest.mark.parametrize("size", [(300, 200), (173, 411), (640, 481), (90, 61)])
def test_images_of_any_shape_are_cropped_as_the_makers_libraries_crop_them(size):
    open_clip, transformers = map(pytest.importorskip, ("open_clip", "transformers"))
    image, square = picture(*size), {"height": 224, "width": 224}
    clip = open_clip.image_transform(224, is_train=False, mean=(0, 0, 0), std=(1, 1, 1))(image)
    processor = transformers.BitImageProcessor(
        size={"shortest_edge": 224}, crop_size=square, do_normalize=False
    )
    dino = processor(image, return_tensors="pt").pixel_values[0]
    for kind, wanted in ((OpenClipEncoder, clip), (HfEncoder, dino)):
        found = load_square(image, Framing(224, 224, False, kind.rounds_margin))
        torch.testing.assert_close(found.float(), wanted * 255, rtol=0, atol=2.01)


def test_a_stored_encoder_with_no_such_setting_still_stretches():
    settings = {"_target_": "medcap.models.TimmEncoder", "name": "test_resnet", "pretrained": False}
    stored, cropping = (
        Builder(trusted=False).component(settings | more, Encoder, "encoder")
        for more in ({}, {"stretch": False})
    )
    image = picture(300, 200)
    assert (
        stored.framing.square(image).tobytes() == image.resize((160, 160), Image.Resampling.BICUBIC).tobytes()
    )
    assert encoder_key(stored) != encoder_key(cropping)


def test_rad_dino(tmp_path):
    transformers = pytest.importorskip("transformers")
    model = transformers.Dinov2Model(
        transformers.Dinov2Config(**NARROW, image_size=518, patch_size=14)
    ).eval()
    model.save_pretrained(tmp_path)
    processor = transformers.BitImageProcessor(
        size={"shortest_edge": 518},
        crop_size={"height": 518, "width": 518},
        image_mean=[0.5307] * 3,
        image_std=[0.2583] * 3,
    )
    image = picture(518, 525)
    wanted = model(**processor(image, return_tensors="pt"))
    encoder = preset("rad_dino", name=str(tmp_path))
    check(encoder, image, wanted.last_hidden_state[:, 1:], wanted.pooler_output)
    assert encoder.spec.grid == (37, 37)


def test_medsiglip(tmp_path):
    transformers = pytest.importorskip("transformers")
    vision, text = NARROW | {"image_size": 448, "patch_size": 14}, NARROW | {"vocab_size": 10}
    torch.manual_seed(0)
    model = transformers.SiglipModel(transformers.SiglipConfig(vision_config=vision, text_config=text)).eval()
    model.save_pretrained(tmp_path)
    image = picture(
        600, 500
    )  # Its makers stretch too. torchvision and Pillow round a few pixels differently.
    processor = transformers.SiglipImageProcessor(size={"height": 448, "width": 448})
    wanted = model.vision_model(**processor(image, return_tensors="pt"))
    encoder = preset("medsiglip", name=str(tmp_path))
    check(encoder, image, wanted.last_hidden_state, wanted.pooler_output, tolerance=0.02)
    assert encoder.spec.grid == (32, 32)


CLIENT = """
import json
from medcap import MedcapError
from medcap.models import HfEncoder, OpenClipEncoder

found = {}
for name in ("gated", "absent", "open"):
    for kind, prefix in ((HfEncoder, ""), (OpenClipEncoder, "hf-hub:")):
        try:
            found[prefix + name] = kind(f"{prefix}owner/{name}", True).network.proj.tolist()
        except MedcapError as error:
            found[prefix + name] = str(error)
print(json.dumps(found))
"""


def test_a_hub_that_serves_one_model_gates_another_and_lacks_a_third(tmp_path):
    open_clip = pytest.importorskip("open_clip")
    pytest.importorskip("transformers")
    vision = {"image_size": 16, "patch_size": 8, "width": 8, "head_width": 8, "layers": 1}
    config = {"embed_dim": 4, "vision_cfg": vision, "text_cfg": TEXT}
    model = open_clip.CLIP(**config)
    files = {
        "/owner/open/resolve/main/open_clip_config.json": json.dumps({"model_cfg": config}).encode(),
        "/owner/open/resolve/main/open_clip_model.safetensors": save(model.state_dict()),
    }

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body, gated = files.get(self.path, b""), "/gated/" in self.path
            self.send_response(200 if body else 401 if gated else 404)
            if not body:
                self.send_header("X-Error-Code", "GatedRepo" if gated else "RepoNotFound")
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", f'"{len(body)}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(files.get(self.path, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # The client reads its address when it is imported, so it needs a process of its own.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        done = subprocess.run([sys.executable, "-c", CLIENT], capture_output=True, env=environment, cwd=ROOT)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["hf-hub:open"] == model.visual.proj.tolist()
    for prefix in ("", "hf-hub:"):
        assert "accept its terms" in found[f"{prefix}gated"] and "HF_TOKEN" in found[f"{prefix}gated"]
        assert (
            "Check the name" in found[f"{prefix}absent"]
            and "accept its terms" not in found[f"{prefix}absent"]
        )
