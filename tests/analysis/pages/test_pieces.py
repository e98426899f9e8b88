import base64
import io
import math
import re
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from medcap.analysis.pages import Series, histogram, line_chart, render, thumbnail
from medcap.analysis.pages.rendering import percent


def parse(chart):
    return ElementTree.fromstring(f"<div>{chart}</div>")


def corners(chart, kind):
    """The points of each path of a class."""
    paths = chart.findall(f".//g[@class='{kind}']/path")
    return [[(float(x), float(y)) for x, y in re.findall(r"[ML] (\S+) (\S+)", p.get("d", ""))] for p in paths]


def ticks(chart, axis):
    groups = [group for group in chart.iter("g") if group.get("class", "").startswith(f"{axis}tick")]
    return {group.find(".//text").text: group for group in groups}


def test_points_and_marks_line_up_with_the_ticks():
    line = Series("loss", [(0, 0), (4, math.nan), (10, 50)])
    chart = parse(line_chart([line], x_label="epoch", y_label="loss", marks={"unfrozen": 4}))
    xs = {label: float(tick.find(".//text").get("x")) for label, tick in ticks(chart, "x").items()}
    ys = {label: corners(tick, "grid")[0][0][1] for label, tick in ticks(chart, "y").items()}
    assert corners(chart, "series") == [[(xs["0"], ys["0"]), (xs["10"], ys["50"])]]
    assert corners(chart, "mark")[0][0][0] == xs["4"]


@pytest.mark.parametrize("points", [[(1, 0)], [(1, 0), (2, 0)]])
def test_a_short_flat_curve_gets_whole_ticks_and_none_below_zero(points):
    chart = parse(line_chart([Series("", points)], x_label="", y_label=""))
    assert ([*ticks(chart, "x")], [*ticks(chart, "y")]) == (["1", "2"], ["0", "1"])


def test_log_axes_space_powers_evenly():
    chart = parse(line_chart([Series("", [(1, 100), (10, 10), (100, 1)])], x_label="", y_label="", log=True))
    first, middle, last = corners(chart, "series")[0]
    assert middle == pytest.approx(((first[0] + last[0]) / 2, (first[1] + last[1]) / 2))


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 500), st.floats(width=32)), max_size=4), st.booleans())
def test_any_curve_stays_inside_the_picture(points, log):
    chart = parse(line_chart([Series("a", points)], x_label="x", y_label="y", log=log))
    assert all(0 <= x <= 400 and 0 <= y <= 220 for line in corners(chart, "series") for x, y in line)


def test_a_wide_histogram_joins_neighbours():
    chart = parse(histogram({0: 1, 1: 2, 100: 6}, x_label="x", y_label="y"))
    assert [title.text for title in chart.iter("title")] == ["0 to 1: 3", "100 to 101: 6"]
    low, high = (bar[0][1] - bar[2][1] for bar in corners(chart, "bar"))
    assert high == pytest.approx(2 * low)


@pytest.mark.filterwarnings("error")
def test_names_stay_text_and_lines_differ_without_colour():
    label = '"><i> $x^2$ 气胸'
    chart = parse(line_chart([Series("<b>", [(0, 1), (1, 2)])] * 2, x_label=label, y_label="y"))
    assert chart.find(".//b") is None and chart.find(".//i") is None
    assert label in [text.text for text in chart.iter("text")]
    lines = chart.findall(".//g[@class='series']/path")
    assert ["dasharray" in line.get("style") for line in lines] == [False, True]


def test_the_callers_matplotlib_settings_neither_count_nor_change():
    plain = histogram({1: 2}, x_label="x", y_label="y")
    with matplotlib.rc_context({"font.size": 30, "svg.fonttype": "path"}):
        assert histogram({1: 2}, x_label="x", y_label="y") == plain
        assert matplotlib.rcParams["svg.fonttype"] == "path"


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
