import csv
import io
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from ood.report import exports
from ood.report.parts import Sheet, spans
from ood.report.tables import Table

NAMES = ["<b>&_%$x$", "=1+1", "[a](b)", "*a*|`b`", r"\input{x}#~^", "@SUM(1)", "-2", "a--b", "é"]


def sheet(names=NAMES):
    header = ["name", f"{names[0]}\nleft", f"{names[0]}\nright"]
    table = Table(names[0], header, [[name, "1.00 ± 0.10", "-2.50"] for name in names], 1, ["- x"])
    return Sheet(["t"], table, [{"name": name, "value": -2.5} for name in names], {(0, 1): "best"})


class Texts(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_csv_defuses_formulas_and_leaves_numbers_alone():
    rows = list(csv.DictReader(io.StringIO(exports.as_csv(sheet()))))
    assert [row["name"] for row in rows] == [("'" if n[0] in "=@-" else "") + n for n in NAMES]
    assert {row["value"] for row in rows} == {"-2.5"}


def test_markdown_renders_names_as_they_are():
    page = Texts(MarkdownIt().enable("table").render(exports.as_markdown(sheet())))
    assert page.tags == {"p", "table", "thead", "tbody", "tr", "th", "td", "strong"}
    assert {*NAMES, "- x"} <= set(page.texts)


def test_headers_join_only_under_the_same_heading():
    assert spans(["m", "a\nx", "a\nx", "b\nx"]) == [
        [("", 1), ("a", 2), ("b", 1)],
        [("m", 1), ("x", 1), ("x", 1), ("x", 1)],
    ]


def test_latex_escapes_and_a_long_table_keeps_every_line():
    text = exports.as_latex(sheet([*NAMES, *(f"line{n}." for n in range(80))]), "t")
    assert r"\textless{}b\textgreater{}\&\_\%\$x\$ & \textbf{1.00 $\pm$ 0.10} & $-$2.50" in text
    assert r"\input" not in text
    assert text.count(r"\begin{table}") == 3
    assert all(text.count(f"line{n}.") == 1 for n in range(80))


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and Poppler"
)
def test_latex_compiles_with_booktabs_alone(tmp_path):
    table = exports.as_latex(sheet([*NAMES, "猫", "ą", 'ḉ"Ș']), "t")
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(start + table + r"\end{document}", encoding="utf-8")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "t"], cwd=tmp_path, check=True
    )
    text = subprocess.check_output(["pdftotext", tmp_path / "t.pdf", "-"], text=True)
    for shown in ("<b>&", "%$x$", "=1+1", "[a](b)", r"\input{x}#", "a--b", "(U+732B)"):
        assert shown in text
