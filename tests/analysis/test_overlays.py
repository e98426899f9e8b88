from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from medcap.analysis.overlays import heat_colours, overlay
from medcap.contracts import Evidence
from tests.analysis.studies import centre_of_colour, spot


@pytest.mark.parametrize("size", [(400, 120), (120, 400)])
def test_a_map_is_stretched_over_its_box_on_an_image_that_is_not_square(size):
    image = Image.new("RGB", size, (90, 90, 90))
    drawn = overlay(image, spot("cyst", row=1, column=3, box=(0.1, 0.2, 0.9, 1.0)))
    assert drawn.size == size
    assert centre_of_colour(drawn) == pytest.approx((0.1 + 0.8 * 3.5 / 5, 0.2 + 0.8 * 1.5 / 4), abs=0.01)
    assert image.getcolors() == [(size[0] * size[1], (90, 90, 90))]


def test_an_empty_map_leaves_the_image_alone():
    image = Image.new("RGB", (9, 9), (90, 90, 90))
    assert overlay(image, Evidence("cyst", np.zeros((2, 2), np.float32))).tobytes() == image.tobytes()


def test_more_weight_is_lighter_so_that_hue_is_not_needed():
    lightness = heat_colours()[::16, :3] @ [0.2126, 0.7152, 0.0722]
    assert (np.diff(lightness) > 0).all()


def test_a_path_and_all_of_a_predictions_maps(tmp_path):
    Image.new("RGB", (200, 160), (90, 90, 90)).save(path := tmp_path / "scan.png")
    maps = (spot("cyst", row=0, column=0), spot("mass", row=2, column=4))
    assert overlay(str(path), maps).tobytes() == overlay(path, maps).tobytes()
    assert centre_of_colour(overlay(path, maps).crop((0, 0, 100, 160)))[1] < 0.2
    assert centre_of_colour(overlay(path, maps).crop((100, 0, 200, 160)))[1] == pytest.approx(
        2.5 / 4, abs=0.01
    )
    assert overlay(path, ()).getcolors() == [(200 * 160, (90, 90, 90))]


def test_the_map_of_an_encoder_that_crops_lies_on_the_central_square():
    image = Image.new("RGB", (400, 100), (90, 90, 90))
    drawn = overlay(image, replace(spot("cyst", row=1, column=3), in_square=True))
    assert centre_of_colour(drawn) == pytest.approx(((150 + 100 * 3.5 / 5) / 400, 1.5 / 4), abs=0.01)
