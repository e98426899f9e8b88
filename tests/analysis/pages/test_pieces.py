import base64
import io
import math
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from medcap.analysis.pages import Series, histogram, line_chart, render, thumbnail
from medcap.analysis.pages.rendering import percent


def parse(chart):
    return ElementTree.fromstring(f"<div>{chart}</div>")


def test_points_and_marks_line_up_with_the_ticks():
    line = Series("loss", [(0, 0), (4, math.nan), (10, 50)])
    chart = parse(line_chart([line], x_label="epoch", y_label="loss", marks={"unfrozen": 4}))
    xs = {text.text: text.get("x") for text in chart.findall(".//text[@text-anchor='middle']")}
    ys = {text.text: text.get("y") for text in chart.findall(".//text[@text-anchor='end']")}
    assert chart.find(".//polyline").get("points") == f"{xs['0']},{ys['0']} {xs['10']},{ys['50']}"
    assert chart.find(".//line[@class='mark']").get("x1") == xs["4"]


def test_log_axes_space_powers_evenly():
    chart = parse(line_chart([Series("", [(1, 100), (10, 10), (100, 1)])], x_label="", y_label="", log=True))
    first, middle, last = (
        [*map(float, p.split(","))] for p in chart.find(".//polyline").get("points").split()
    )
    assert middle == [(first[0] + last[0]) / 2, (first[1] + last[1]) / 2]


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 500), st.floats(width=32)), max_size=4), st.booleans())
def test_any_curve_stays_inside_the_picture(points, log):
    chart = parse(line_chart([Series("a", points)], x_label="x", y_label="y", log=log))
    for line in chart.findall(".//polyline"):
        for x, y in (map(float, point.split(",")) for point in line.get("points").split()):
            assert 0 <= x <= 400 and 0 <= y <= 220


def test_a_wide_histogram_joins_neighbours():
    bars = parse(histogram({0: 1, 1: 2, 100: 6}, x_label="x", y_label="y")).findall(".//rect")
    assert [bar.find("title").text for bar in bars] == ["0 to 1: 3", "100 to 101: 6"]
    assert float(bars[1].get("height")) == 2 * float(bars[0].get("height"))


def test_names_stay_text_and_lines_differ_without_colour():
    chart = parse(line_chart([Series("<b>", [(0, 1), (1, 2)])] * 2, x_label='"><i>', y_label="y"))
    assert chart.find(".//b") is None and chart.find(".//i") is None
    assert len({line.get("stroke-dasharray") for line in chart.findall(".//polyline")}) == 2


def test_a_name_that_is_not_unicode_can_be_saved():
    assert b"scan\\udce9" in render("pages/base.html", title="scan\udce9", patient_data=False).encode()


def test_a_thumbnail_keeps_the_shape_and_leaves_the_original():
    original = Image.new("RGB", (400, 100), "white")
    kind, payload = thumbnail(original, 80).split(",")
    assert kind == "data:image/jpeg;base64"
    assert Image.open(io.BytesIO(base64.b64decode(payload))).size == (80, 20)
    assert original.size == (400, 100)


@pytest.mark.parametrize(("share", "text"), [(0, "0.0%"), (1e-5, "<0.1%"), (0.9999, ">99.9%"), (1, "100.0%")])
def test_rounding_hides_nothing(share, text):
    assert percent(share) == text
