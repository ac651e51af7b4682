"""A table as CSV, Markdown and LaTeX. In each, names are text and nothing else."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from ood.progress import printable
from ood.report.parts import Sheet, spans

_LATEX = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after \\ these would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "≥": r"$\geq$",
}
_LETTERS = "ßøØæÆœŒłŁ°µ…"
_ACCENTS = ("", *"\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327")
_LINES_ON_A_PAGE = 36
_LONGEST_CELL = 56  # characters; longer text is wrapped
_FIT = (
    r"\edef\fitted{\the\ifdim\wd0>\linewidth\linewidth\else\wd0\fi}",
    r"\smallskip\resizebox{\fitted}{!}{\usebox0}",
)


def as_csv(sheet: Sheet) -> str:
    """Unrounded, with one figure to a line."""
    columns = list(dict.fromkeys(key for row in sheet.rows for key in row))
    stream = io.StringIO()
    lines = ([_field(row.get(key)) for key in columns] for row in sheet.rows)
    csv.writer(stream, lineterminator="\n").writerows([map(_field, columns), *lines])
    return stream.getvalue()


def _field(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    if not isinstance(value, str):
        return value
    return "'" * bool(re.match(r"\s*[=+\-@]", value)) + one_line(value)


def as_markdown(sheet: Sheet) -> str:
    table = sheet.table
    rule = [":--" if n < table.text_columns else "--:" for n in range(len(table.header))]
    header = [_markdown(name.replace("\n", " ").strip()) for name in table.header]
    body = _marked(sheet, _markdown, {"best": "**{}**", "tied": "*{}*"})
    grid = "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *body])
    return "\n\n".join([f"Table: {_markdown(table.title)}", grid, *map(_note, table.notes)]) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", one_line(text))


def _note(text: str) -> str:
    """A note may start with a name, which must not start a list or a heading."""
    return re.sub(r"^(\d*)([#+.)-])(?=[ #]|$)", r"\1\\\2", _markdown(text).strip())


def as_latex(sheet: Sheet, label: str) -> str:
    """Floats that need only booktabs. With graphicx, a wide one shrinks to the line's width."""
    table = sheet.table
    lengths = [max(map(len, column)) for column in zip(*table.body, strict=True)]
    texts = lengths[: table.text_columns]
    columns = "".join("p{24em}" if length > _LONGEST_CELL else "l" for length in texts)
    columns += "r" * (len(lengths) - len(texts))
    page = max(1, _LINES_ON_A_PAGE // (max(texts) // _LONGEST_CELL + 1))
    head = []
    for line in spans(table.header):
        cells, rules, start = [], "", 1
        for text, width in line:
            joined = rf"\multicolumn{{{width}}}{{c}}{{{latex(text)}}}"
            cells.append(joined if width > 1 else latex(text))
            rules += rf" \cmidrule(lr){{{start}-{start + width - 1}}}" * (width > 1)
            start += width
        head.append(" & ".join(cells) + r" \\" + rules)
    marked = _marked(sheet, _latex_cell, {"best": r"\textbf{{{}}}", "tied": r"\textit{{{}}}"})
    blocks = sheet.blocks
    body = [
        "\\midrule\n" * (n in blocks and n % page > 0) + " & ".join(line) + r" \\"
        for n, line in enumerate(marked)
    ]
    lines = []
    for start in range(0, len(body), page):
        end = start + page
        notes = latex(" ".join(table.notes)) if end >= len(body) else ""
        lines += [
            r"\begin{table}[tbp]",
            r"\centering\small\providecommand{\resizebox}[3]{#3}",
            rf"\caption{{{latex(table.title)}{' (continued)' * bool(start)}}}",
            *[rf"\label{{tab:{label}}}"] * (not start),
            rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", *head, r"\midrule", *body[start:end], r"\bottomrule"),
            r"\end{tabular}}",
            *_FIT,
            *[rf"\par\smallskip\parbox{{\fitted}}{{\footnotesize\raggedright {notes}}}"]
            * bool(notes),
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def latex_document(files: Iterable[str]) -> str:
    """A document of every table, which shows how to use them."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
        *(rf"\input{{{file}}}\clearpage" for file in files),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def latex(text: str) -> str:
    escaped = "".join(_LATEX.get(sign) or _letter(sign) for sign in one_line(text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # pairs of these are ligatures


def _letter(sign: str) -> str:
    """pdfLaTeX's default fonts stop at most other characters, so there their code is shown."""
    parts = unicodedata.normalize("NFD", sign)
    if sign in _LETTERS or (parts[0].isascii() and parts[1:] in _ACCENTS and ord(sign) < 0x180):
        return sign
    return rf"\ifdefined\Umathcode {sign}\else(U+{ord(sign):04X})\fi{{}}"


def _latex_cell(text: str) -> str:
    return re.sub(r"^-(?=\d+\.\d)", "$-$", latex(text))


def _marked(sheet: Sheet, escape: Callable[[str], str], forms: dict[str, str]) -> list[list[str]]:
    return [
        [
            forms.get(sheet.marks.get((line, column), ""), "{}").format(escape(cell))
            for column, cell in enumerate(cells)
        ]
        for line, cells in enumerate(sheet.table.body)
    ]


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", "\\n")
