"""Pages as a browser shows them."""

import numpy as np
import pandas as pd
import pytest

import tallyml as tm
from tallyml.export import export
from tallyml.pages import evaluation, model, quality
from tests.pages.tools import AWKWARD, awkward_table, bushy, deep

FLAWS = """() => {
  const flaws = [], root = document.documentElement, shown = all => [...all].filter(own => own.checkVisibility());
  if (root.scrollWidth > root.clientWidth) flaws.push(`the page is ${root.scrollWidth} wide`);
  for (const cell of shown(document.querySelectorAll("th, td, dt, dd, .node > span")))
    if (cell.scrollWidth > cell.clientWidth + 1) flaws.push(`spills: ${cell.textContent}`);
  for (const chart of shown(document.querySelectorAll(".chart"))) {
    const frame = chart.getBoundingClientRect(), texts = [...chart.querySelectorAll("text")];
    const boxes = texts.map(text => text.getBoundingClientRect());
    boxes.forEach((a, index) => {
      const meets = b => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
      if (boxes.slice(0, index).some(meets)) flaws.push(`overlaps: ${texts[index].textContent}`);
      if (a.left < frame.left - 2 || a.right > frame.right + 2) flaws.push(`is cut: ${texts[index].textContent}`);
    });
  }
  return flaws;
}"""


def check_layout(page):
    for media, across in [("screen", 1200), ("screen", 360), ("print", 690)]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": across, "height": 800})
        assert page.evaluate(FLAWS) == [], (media, across)
    page.emulate_media(media="screen")


def check_names(page):
    text = page.text_content("body")
    assert [name for name in AWKWARD.values() if name not in text] == []
    assert not set(text) & set("\x01\x1b\uffff\u202e")
    assert page.evaluate("[window.ran ?? null, document.images.length, document.scripts.length]") == [None, 0, 1]


def labelled():
    X, y = awkward_table()
    return X.set_axis(list("abcdefg"), axis=1), pd.get_dummies(y).astype(int)


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (tm.C45Classifier(), awkward_table),
        (tm.BaggedTreesClassifier(n_estimators=2), awkward_table),
        (tm.NaiveBayesClassifier(), awkward_table),
        (tm.KNNClassifier(), awkward_table),
        (tm.MLkNNClassifier(), labelled),
        (tm.BinaryRelevanceClassifier(), labelled),
    ],
    ids=lambda own: type(own).__name__,
)
def test_the_page_of_each_model(visit, estimator, data):
    page = visit(estimator.fit(*data()).export("html"))
    check_names(page)
    check_layout(page)
    assert estimator.fingerprint_ in page.inner_text("main")


def test_the_page_of_label_quality(visit):
    page = visit(quality.as_html(found := tm.quality(*labelled())))
    check_names(page)
    check_layout(page)
    assert page.inner_text("h1") == "These labels can be learned"
    assert f"{found.learnability.skill:.3f}" in page.inner_text(".tiles")


def classes_on_a_grid(classes):
    rng = np.random.default_rng(0)
    y = np.arange(max(300, 8 * classes)) % classes
    X = np.column_stack([y % 15, y // 15]) + rng.normal(0, 0.35, (len(y), 2))
    return X, [f"The department with a long name, section {label}" for label in y]


@pytest.mark.parametrize(("classes", "models"), [(2, 8), (3, 2), (26, 2), (200, 1)])
def test_reports_stay_readable(visit, classes, models):
    trees = {f"a tree with {depth} levels": tm.TreeClassifier(max_depth=depth) for depth in range(9, 9 - models, -1)}
    page = visit(evaluation.as_html(found := tm.evaluate(trees, *classes_on_a_grid(classes), folds=2)))
    check_layout(page)
    shown = page.locator(".comparison .lead").all_inner_texts()
    assert shown == [f"{own.accuracy:.1%} ± {100 * own.accuracy_std:.1f}" for own in found]
    if classes <= 26:
        cells = page.locator(".matrix:visible td").evaluate_all("all => all.map(td => td.firstChild?.textContent ?? 0)")
        assert list(map(int, cells)) == found.best.confusion.ravel().tolist()
    else:
        assert page.locator(".map:visible").inner_html().count("h1v1") == np.count_nonzero(found.best.confusion)


@pytest.mark.parametrize("data", [awkward_table, labelled])
def test_names_stay_text_in_a_report(visit, data):
    found = tm.evaluate(dict(zip(AWKWARD, ["tree", "bayes"], strict=False)), *data(), folds=2)
    found.source, found.notices = next(iter(AWKWARD)), list(AWKWARD)
    check_names(page := visit(evaluation.as_html(found)))
    check_layout(page)


def test_the_keyboard_works_without_scripts(visit):
    found = tm.evaluate(["tree", "bayes"], *classes_on_a_grid(3), folds=2)
    page = visit(evaluation.as_html(found), java_script_enabled=False)
    before = page.inner_html("#curves .panel:visible")
    page.focus("#curves :checked")
    page.keyboard.press("ArrowRight")
    assert page.inner_html("#curves .panel:visible") != before
    assert page.locator("div.node:visible").count() > 1
    page.focus("summary.node")
    page.keyboard.press("Enter")
    assert page.locator("div.node:visible").count() == 1
    assert not page.locator("button:visible").count()


def test_a_tree_of_5000_nodes_is_whole_and_starts_folded(visit):
    page = visit(export(bushy(5001), "html"))

    def lines():
        return page.evaluate("[...document.querySelectorAll('.rule')].filter(own => own.checkVisibility()).length") - 1

    assert 7 <= lines() <= 25
    page.click("button[value=close]")
    assert lines() == 3
    page.fill(".tools input", "2000")
    page.keyboard.press("Enter")
    assert page.eval_on_selector(".found .rule", "own => own.checkVisibility() && own.textContent") == "2000"
    page.click("button[value=open]")
    assert lines() == 5001


def test_a_deep_tree_is_cut_and_says_so(visit):
    page = visit(export(deep(2000), "html"), viewport={"width": 360, "height": 800})
    page.click("button[value=open]")
    assert page.evaluate(FLAWS) == []
    assert "401 of the tree\u2019s 4,001 nodes" in page.inner_text("main")
    assert page.locator("details .chip").last.inner_text() == "level 200"
    assert page.locator("details .chip").last.locator("xpath=ancestor::details").count() == 200


def test_dark_on_a_screen_and_light_on_paper(visit):
    page = visit(export(bushy(5), "html"), color_scheme="dark")
    assert page.locator("div.node:visible .rule").all_inner_texts() == ["Rule", "1", "2", "3"]
    colours = "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color]"
    assert page.evaluate(colours) == ["rgb(18, 22, 28)", "rgb(230, 234, 240)"]
    page.emulate_media(media="print")
    assert page.evaluate(colours) == ["rgb(255, 255, 255)", "rgb(27, 36, 48)"]


def test_fragments_leave_a_notebook_as_it_was(visit):
    X, Y = labelled()
    fragments = [model.for_notebook(bushy(5001)), tm.quality(X, Y)._repr_html_(), tm.mldqm(X, Y)._repr_html_()]
    fragments.append(tm.evaluate("tree", *classes_on_a_grid(2), folds=2)._repr_html_())
    assert all(len(own) < 70_000 and "<script" not in own and " id=" not in own for own in fragments)
    notebook = "<!doctype html><meta charset=utf-8><div id=cell><h2 class=note>a</h2><p class=node>b</p><table><td>c"
    styles = """() => [...document.querySelectorAll('#cell *')].map(own => getComputedStyle(own))
        .map(style => [...style].map(name => style.getPropertyValue(name)).join())"""
    alone, beside = (visit(notebook + "</table></div>" + own) for own in ("", "".join(fragments)))
    assert beside.evaluate(styles) == alone.evaluate(styles)
    assert beside.locator("body > .tallyml").count() == len(fragments)
    assert beside.evaluate(FLAWS) == []


def test_text_stays_inside_the_cards_of_a_picture(visit):
    page = visit(tm.C45Classifier(prune=False).fit(*awkward_table()).export("svg"), "tree.svg")
    room = page.evaluate(
        """[...document.querySelectorAll('g text')]
        .map(text => text.parentNode.firstChild.getBBox().width - text.getBBox().x - text.getBBox().width)"""
    )
    assert len(room) > 30
    assert min(room) > 0
