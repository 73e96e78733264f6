"""The page that `check --html` writes."""

from html.parser import HTMLParser

import pytest

from lockstep.check.page import render
from lockstep.check.report import Cell, Finding, Report, Row

MARKUP = "\"'><script>alert(1)</script><img src=x>größe"


class Parsed(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.text, self.links, self.row = set(), "", {}, None
        self.feed(render(report))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        if tag in ("tr", "section"):
            self.row = attributes.get("id")
        if tag == "a":
            self.links.setdefault(self.row, []).append(attributes["href"])

    def handle_data(self, data):
        self.text += data


def cell(name, kind=None):
    return Cell(name, "dense", "b.py, line 1", kind)


def two_models():
    findings = [
        Finding("forward", "norm1", "Another eps.", "convention", "Use 1.", None, ("norm2",)),
        Finding("forward", "conv", "Another activation.", "bug", "Use ReLU.", "b.py, line 7"),
        Finding("gradient", "head", "It is frozen.", "bug", "Thaw it."),
        Finding("update", None, "Another rate.", "bug", "Use 0.1."),
    ]
    rows = [
        Row(cell("a"), cell("conv")),
        Row(cell("b", "bug"), cell("", "bug")),
        Row(cell("c", "bug"), None),
        Row(cell("d"), cell("norm1", "convention")),
        Row(cell("e"), cell("norm2", "convention")),
        Row(cell("f"), cell("head")),
    ]
    return Report("b.py, compared with a.py.", findings, names=("a.py", "b.py"), rows=rows)


def test_marked_rows_and_their_findings_link_to_each_other():
    assert Parsed(two_models()).links == {
        "finding-1": ["#row-2"],
        "finding-2": ["#row-6"],
        "finding-4": ["#row-4"],
        "row-2": ["#finding-1"],
        "row-3": ["#finding-1"],
        "row-4": ["#finding-4"],
        "row-5": ["#finding-4"],
        "row-6": ["#finding-2"],
    }


def test_one_file_has_no_table():
    page = Parsed(Report("a.py, by itself.", covered=["All of it."], not_checked=["the loss"]))
    assert "table" not in page.tags
    assert all(each in page.text for each in ("not checked", "All of it.", "the loss"))


def test_the_users_text_stays_text():
    finding = Finding("forward", MARKUP, MARKUP, "bug", MARKUP, MARKUP)
    rows = [Row(*[Cell(MARKUP, MARKUP, MARKUP, "bug")] * 2)]
    texts = [MARKUP]
    page = Parsed(Report(MARKUP, [finding], texts, texts, texts, names=(MARKUP,) * 2, rows=rows))
    assert not page.tags & {"script", "img"}
    assert page.text.count(MARKUP) == 16


@pytest.mark.slow
def test_a_browser_fetches_nothing_and_follows_a_row_to_its_finding(page, tmp_path):
    (file := tmp_path / "check.html").write_text(render(two_models()), encoding="utf-8")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    assert page.locator(".marked .verdict").all_inner_texts() == [
        *["bug"] * 2,
        *["convention"] * 2,
        "bug",
    ]
    page.locator("#row-6 a").click()
    assert "It is frozen." in page.locator(":target").inner_text()
    assert requests == [file.as_uri()]
