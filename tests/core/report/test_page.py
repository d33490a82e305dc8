"""The report in a browser."""

import base64
import re

import numpy as np
import pytest

from sre_core.report import pictures
from sre_core.run.concluding import redrawing
from sre_core.store.folder import RunFolder
from sre_core.store.summary import Summary

STUDIES = ("outbreak", "onset", "crowded", "drifting")
LOOKS = {
    "phone": (390, "screen", "light"),
    "dark phone": (390, "screen", "dark"),
    "narrowest columns": (609, "screen", "light"),
    "narrowest tables": (705, "screen", "light"),
    "desktop": (1280, "screen", "light"),
    "dark desktop": (1280, "screen", "dark"),
    "print": (688, "print", "dark"),  # A4, less its margins.
}
FAULTS = """() => {
  const faults = [], boxes = [], root = document.documentElement, width = root.clientWidth || root.width.baseVal.value;
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(v => (v / 255) ** 2.2)
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const paper = document.body ? light(getComputedStyle(document.body).backgroundColor) : 1.05;
  const plots = [...document.querySelectorAll("svg[viewBox='0 0 1000 1000']")].map(svg => svg.parentNode)
    .filter(svg => svg.matches(".plot > svg")).map(svg => svg.getBoundingClientRect());
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0.5
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1.5;
  for (const walk = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range(); walk.nextNode();) {
    const node = walk.currentNode, text = node.data.trim().slice(0, 40), parent = node.parentElement;
    range.selectNodeContents(node);
    const lines = text ? [...range.getClientRects()].filter(box => box.width) : [], style = getComputedStyle(parent);
    if (!lines.length) continue;
    const ink = light(parent.tagName == "text" ? style.fill : style.color);
    if (Math.max(ink / paper, paper / ink) < 4.5) faults.push(`faint: ${text}`);
    if (parseFloat(style.fontSize) < (matchMedia("print").matches ? 10.5 : 12)) faults.push(`tiny: ${text}`);
    const home = parent.closest(".chart")?.getBoundingClientRect() ?? {left: 0, right: width};
    for (const box of lines) {
      // The space at which a line of code wraps may hang over, but is not seen.
      const slack = parent.tagName == "PRE" ? 9 : 1;
      if (box.left < home.left - 1 || box.right > home.right + slack) faults.push(`out: ${text}`);
      if (plots.some(plot => meet(box, plot))) faults.push(`among the data: ${text}`);
      faults.push(...boxes.filter(b => b.node != node && meet(box, b.box)).map(b => `${text} over ${b.text}`));
      boxes.push({box, node, text});
    }
  }
  for (const chart of document.querySelectorAll(".chart")) {
    const shown = [...chart.querySelectorAll("g text[y='17']")].filter(text => text.getClientRects().length);
    if (!shown.length) faults.push(`no labels: ${chart.innerText}`);
  }
  if (root.scrollWidth > width) faults.push(`${root.scrollWidth} px wide`);
  return boxes.length > 5 ? faults : ["no text"];
}"""


@pytest.fixture
def show(page, finished):
    def show(name, look="desktop"):
        width, media, scheme = LOOKS[look]
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media=media, color_scheme=scheme)
        if page.url != (url := (finished(name).folder / "report.html").as_uri()):
            page.goto(url)
        return page

    return show


def labels(page, figure):
    """Those of the first chart's lower axis that can be seen."""
    texts = page.locator(f"[data-figure={figure}] .chart").first.locator("g text")
    return texts.evaluate_all("all => all.filter(t => t.getClientRects().length).map(t => t.textContent)")


def drawn(result, key):
    """Each chart's marks, in the units of its axes."""
    figure = next(
        f for f in redrawing.stored_figures(RunFolder(result.folder), Summary(**result.summary)) if f.key == key
    )
    found = []
    for chart in figure.charts:
        start, size = np.array([chart.x.low, chart.y.high]), np.array([np.ptp(chart.x[:2]), -np.ptp(chart.y[:2])])
        points = {m[:2]: np.array(re.split("[ ,]", " ".join(m.strokes)), float).reshape(-1, 2) for m in chart.marks}
        found.append({kind: start + size * own / 1000 for kind, own in points.items()})
    return found


@pytest.mark.parametrize("name", STUDIES)
def test_nothing_overflows_or_overlaps_and_all_is_legible(show, name):
    for look in LOOKS:
        page = show(name, look)
        assert page.evaluate(FAULTS) == [], look
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == ("dark" not in look)


def test_the_search_for_faults_finds_them(show):
    page = show("outbreak", "phone")
    page.add_style_tag(
        content=".ticks-3 > * { display: inline !important } h1 { width: 500px; color: #eee; font-size: 9px }"
    )
    faults = " ".join(page.evaluate(FAULTS))
    page.reload()
    assert all(kind in faults for kind in ("faint", "tiny", " over ", "px wide"))


@pytest.mark.parametrize("name", STUDIES)
def test_it_is_one_file_of_plain_words(show, finished, name):
    page, requests = show(name), []
    page.on("request", listen := lambda request: requests.append(request.url))
    page.reload()
    page.remove_listener("request", listen)
    assert requests == [page.url]
    assert page.locator("script").count() == 0
    assert page.locator("#posterior td:first-child").all_inner_texts() == list(finished(name).draws)
    assert not re.search("`|misspecified|uninformed|prior_edge|calibrated", page.inner_text("body"))
    assert page.locator("#fit .chart path.area.model").count()
    assert page.locator("#next").bounding_box()["y"] < 400
    assert len(page.content()) < 300_000


def test_in_print_headings_stay_with_their_figures_and_the_settings_show(show):
    page = show("crowded", "print")
    styles = "all => [...new Set(all.map(one => getComputedStyle(one).{}))]"
    assert page.locator("h2, h3, figcaption").evaluate_all(styles.format("breakAfter")) == ["avoid"]
    assert page.locator(".chart, figcaption").evaluate_all(styles.format("breakInside")) == ["avoid"]
    assert "budget = 100" in page.inner_text("#settings")
    assert page.locator("#settings pre").is_visible()


def test_the_model_is_drawn_at_its_own_times_over_dates(show, finished):
    page, (cases, total) = show("outbreak"), drawn(finished("outbreak"), "fit")
    day, height = max(cases["line", "model"].tolist(), key=lambda point: point[1])
    assert np.datetime64(round(day), "D") == np.datetime64("2025-01-01")  # Day 6, which has no data.
    assert height == pytest.approx(83, rel=0.2)
    assert len(cases["dots", "data"]) == 8
    assert cases["down", "data"][0, 1] == pytest.approx(9, abs=0.2)
    low, high = total["bar", "model"][:, 1]
    assert 350 < low < 450 < high < 550
    assert {"2024", "2025"} < set(labels(page, "fit"))
    assert any(label.endswith(" Jan") for label in labels(page, "forecast"))
    assert "emulator of the 30 stored runs" in page.inner_text("#fit")
    assert page.locator("#fit .title b").first.inner_text() == "感染者数"
    assert page.locator("#scenarios .chart path.line.other").count() == 1


def test_years_and_a_narrow_interval_far_from_zero(show, finished):
    page, figures = show("onset"), finished("onset").summary["parameters"]["onset"]
    assert labels(page, "fit")[0] == "2000"
    assert labels(page, "fit")[-1] == "2020"
    cells = page.locator("#posterior td").all_inner_texts()[3:]
    assert list(map(float, cells)) == pytest.approx([figures[key] for key in ("q05", "q50", "q95", "error")], abs=0.005)
    assert len(set(cells)) == 4
    assert re.search(r"2\d fresh runs", page.inner_text("#fit"))


def test_failures_are_grouped_placed_and_counted_as_in_the_summary(show, finished):
    page, result = show("onset"), finished("onset")
    failed = result.runs[result.runs.status != "ok"]
    fitted = failed[failed.purpose == "fit"].message.str.partition(":")[0].value_counts()
    text, items = page.inner_text("#failures"), page.locator("#failures ol").first.locator("> li").all_inner_texts()
    assert f"{result.summary['simulations']['failed']} of the 60 runs" in text
    assert f"{(failed.purpose == 'predictive').sum()} of the 25 predictive runs" in text
    assert len(items) == len(fitted) == 3
    for name, count in fitted.items():
        assert sum(bool(re.match(rf"{count} runs? raised an error: {name}", item)) for item in items) == 1
    assert float(re.search(r"onset is above about ([\d.]+)", text)[1]) == pytest.approx(2012.5, abs=0.15)
    assert float(re.search(r"onset is below about ([\d.]+)", text)[1]) == pytest.approx(2007.2, abs=0.15)
    assert max(map(len, items)) < 1500


def test_a_bad_verdict_leads_and_nothing_reassures(show):
    page = show("crowded")
    assert page.inner_text("#verdict h2").startswith("Do not trust")
    assert page.locator("#verdict h3").first.inner_text() == "The model does not match the data"
    assert "good" not in page.locator(".check").nth(1).get_attribute("class")
    assert page.locator("#fit .chart path.rings").count() == 1
    assert page.locator("[data-figure=posterior] .chart").count() == 20


@pytest.mark.parametrize("name", ["outbreak", "crowded"])
def test_pictures_stand_alone(page, finished, name):
    result = finished(name)
    figures = redrawing.stored_figures(RunFolder(result.folder), Summary(**result.summary))
    shown = [pictures.picture(one) for one in figures if one.key in ("fit", "posterior", "scenarios")]
    page.emulate_media(media="screen", color_scheme="dark")
    page.set_viewport_size({"width": 760, "height": 900})
    for picture in [*shown, pictures.history([Summary(**result.summary)] * 3)]:
        assert b"<script" not in base64.b64decode(picture.uri.partition(",")[2])
        page.goto(picture.uri)
        assert page.evaluate("document.documentElement.tagName") == "svg"
        assert page.evaluate(FAULTS) == [], picture.key


def test_the_report_shows_the_drift_the_outlier_and_the_held_out_rows(page, finished):
    page.goto((finished("drifting").folder / "report.html").as_uri())
    assert "The model is a little wrong" in page.inner_text("#verdict")
    assert "2024-12-21" in page.inner_text("#outliers")
    assert all(word in page.inner_text("#validation") for word in ("of 10 in the 90% band", "CRPS", "NSE", "KGE"))
    assert page.locator("[data-figure=drift] .plot").bounding_box()["height"] > 200
    assert "level" in page.inner_text("#as-declared")


def test_a_notebook_shows_the_figures_and_is_not_restyled(page, finished):
    result = finished("crowded")
    page.goto("about:blank")
    page.set_content(f"<p id=own class='title chart label'>Other output</p>{result._repr_html_()}")
    assert page.locator("td:first-child").all_inner_texts() == list(result.draws)
    assert page.locator("script").count() == 0
    assert page.locator("[data-figure=fit] .plot").bounding_box()["height"] > 200
    assert page.evaluate("getComputedStyle(own).fontSize") == "16px"
    assert "Do not trust" in page.inner_text("body")
