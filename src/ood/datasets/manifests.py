"""A user's own list of samples, in CSV, TSV or Parquet."""

import ast
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ood.datasets.folders import recording
from ood.datasets.locations import Location, Locator
from ood.datasets.samples import Label, Media, Sample, Splits, plain_group, segment_id
from ood.datasets.tables import PARQUET, Row, column_key, read_table
from ood.datasets.tree import as_text, is_litter, media_of
from ood.errors import OodError, some

log = logging.getLogger("ood")

SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET)
COLUMNS = {  # the names that each column may have, best first
    "path": "path file_path image_path img_path video_path file filename image video",
    "label": "label labels class_name class classes category",
    "split": "split subset set partition",
    "group": "group group_id groups patient_id patient subject_id participant_id participant",
    "start": "start start_time time_start start_sec start_seconds start_s begin",
    "end": "end end_time time_end end_sec end_seconds end_s stop stop_time",
    "id": "id sample_id",
}
FURTHER_LABEL = re.compile(r"label\s*:\s*(.+)", re.IGNORECASE)
_TIMING = re.compile(r"(?<![a-z])(start|begin|onset|end|stop|offset)", re.IGNORECASE)
NOTHING = {"", "na", "n/a", "nan", "none", "null", "-"}  # in a column of times or groups
_NO_LABEL = {"NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NAN", "null", "NULL"}
_WHOLE = re.compile(r"\A(-?\d+)\.0+\Z")  # as pandas writes a column of numbers that has a gap


class _Line(NamedTuple):
    row: Row
    file: Location
    segment: tuple[float, float | None] | None
    id: str
    split: str
    group: str


def read_manifest(
    manifest: Path, root: Path, media: str | None = None
) -> tuple[Splits, Media, tuple[str, ...]]:
    """The samples by split, their kind, and the label columns. Paths start at `root`."""
    required = [tuple(COLUMNS[name].split()) for name in ("path", "label")]
    rows = list(read_table(manifest, required))
    if not rows:
        raise OodError(f"{manifest} has no rows below its header.")
    titles, columns = choose_columns(manifest, rows[0].titles)
    locator = Locator(root)
    grouped = zip(rows, read_groups(rows, titles["group"]), strict=True)
    lines = [line for row, group in grouped if (line := _line(row, group, titles, locator))]
    lines = [line for line in lines if media in (None, "all", media_of(line.file.name))]
    if not lines:
        raise OodError(
            f"{manifest} lists no {'image or video' if media in (None, 'all') else media} files."
        )
    if any(line.split for line in lines):
        for line in lines:
            line.row[titles["split"]]  # raises where it is empty
    labels = zip(
        *(read_labels([ln.row for ln in lines], title) for title in columns.values()), strict=True
    )
    splits: Splits = defaultdict(list)
    seen: dict[str, tuple[_Line, Sample]] = {}
    for line, group, own in zip(lines, _groups(lines), labels, strict=True):
        start, end = line.segment or (None, None)
        sample = Sample(line.id, line.file.path, own, group, start, end)
        _check_repeat(*seen.setdefault(line.id, (line, sample)), line, sample)
        splits[line.split or "all"].append(sample)
    video = any(media_of(line.file.name) == "video" for line in lines)
    return dict(splits), "video" if video else "image", tuple(columns)


def choose_columns(manifest: Path, header: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The title of each of `COLUMNS`, and of each label column."""
    further = {m[1]: title for title in header if (m := FURTHER_LABEL.fullmatch(title))}
    present = {column_key(title): title for title in header if column_key(title)}
    titles = {
        name: next((present[key] for key in map(column_key, known.split()) if key in present), name)
        for name, known in COLUMNS.items()
    }
    unused = [t for t in present.values() if t not in (*titles.values(), *further.values())]
    timed = {titles["start"], titles["end"]} <= {*header}
    timing = list(filter(_TIMING.search, unused))
    if titles["start"] in header:  # beside a start, a length is no mere note on the file
        timing += [title for title in unused if re.match(r"(?i)duration|length", title)]
    if timing and not timed:
        raise OodError(
            f"{manifest}: the column {timing[0]!r} looks like a segment's time, and would be "
            "ignored. Give segments in seconds, in columns called start and end; or remove it."
        )
    if unused:
        log.info("%s: ignoring the columns %s.", manifest.name, some(unused))
    return titles, {"label": titles["label"], **further}


def _line(row: Row, group: str, titles: dict[str, str], locator: Locator) -> _Line | None:
    """None for a stray file, which a script that lists a folder picks up."""
    text = row[titles["path"]]
    parts = re.split(r"[/\\]", text)
    if "__MACOSX" in parts or (
        is_litter(parts[-1]) and (parts[-1][:2] == "._" or not media_of(text))
    ):
        return None
    if re.match(r"\w{2,}://", text):
        raise row.error(f"{text[:80]!r} is a URL; download the files and list their paths.")
    if not media_of(text) or "\0" in text:
        raise row.error(f"{text[:80]!r} is not the path of an image or video, with its extension.")
    file = locator.find(text)
    start, end = (
        None if row.get(titles[side]).lower() in NOTHING else row.seconds(titles[side])
        for side in ("start", "end")
    )
    segment = (start or 0.0, end) if start or end is not None else None
    if segment and media_of(text) != "video":
        raise row.error(f"{parts[-1]} is an image, so it has no start or end.")
    if end is not None and start is None:
        raise row.error("the segment has an end and no start; write 0 for the video's beginning.")
    if end is not None and end <= (start or 0):
        raise row.error(f"the segment ends at {end:g} s, which is not after its start.")
    id = as_text(row.get(titles["id"])) or (
        segment_id(file.name, *segment) if segment else file.name
    )
    return _Line(row, file, segment, id, row.get(titles["split"]).lower(), group)


def read_labels(rows: list[Row], title: str) -> list[Label]:
    """Names; or tuples of names throughout, if any row has several."""
    first = {row.get(title): row for row in reversed(rows)}
    parsed = {text: _label_names(text) for text in first}
    spelt: dict[str, str] = {}
    for text, row in sorted(first.items(), key=lambda item: item[1].line):
        if text in _NO_LABEL:
            raise row.error(
                f"{text!r} could be a missing label or a class. Leave the cell empty for a sample "
                f"without a label, and write a class of that name as [{text!r}]."
            )
        for name in parsed[text]:
            plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
            other = spelt.setdefault(plain.rstrip(".\0"), name)
            if other != name and len(name) > 1:  # `A` and `a` are classes of an alphabet
                raise row.error(f"the label {name!r} is {other!r} above; spell it one way.")
    pieces = {text: {piece.strip() for piece in text.split(",")} for text in first}
    uses = Counter(chain.from_iterable(pieces.values()))
    for text, row in first.items():
        if "," in text and parsed[text] == (text,) and all(uses[p] > 1 for p in pieces[text]):
            raise row.error(
                f"{text!r} could be one label or several. Separate several with ; or |, "
                f"and write one that holds a comma as [{text!r}]."
            )
    several = any(len(found) > 1 for found in parsed.values())
    labels = {text: found if several else "".join(found) for text, found in parsed.items()}
    return [labels[row.get(title)] for row in rows]


def _label_names(text: str) -> tuple[str, ...]:
    parts = re.split(r"[;|]", text)
    if text[:1] + text[-1:] == "[]":  # a list, as JSON, pandas or NumPy writes it
        with suppress(ValueError, SyntaxError, TypeError):
            parts = [str(part) for part in ast.literal_eval(re.sub(r"'\s+'", "','", text))]
    return tuple(sorted({_WHOLE.sub(r"\1", as_text(part.strip())) for part in parts} - {""}))


def read_groups(rows: Sequence[Row], title: str) -> list[str]:
    """Each row's group, in one spelling; empty where it has none."""
    given = [row.get(title) for row in rows]
    names = {text: "" if text.lower() in NOTHING else as_text(text) for text in sorted(set(given))}
    spelt = {plain_group(name): name for name in reversed(names.values())}
    chosen = {text: spelt[plain_group(name)] for text, name in names.items()}
    if others := [text for text in names if names[text] != chosen[text]]:
        log.warning(
            "%d groups are taken for others that are spelt nearly alike, as %r is for %r.",
            *(len(others), others[0], chosen[others[0]]),
        )
    return [chosen[text] for text in given]


def _groups(lines: list[_Line]) -> list[str]:
    """Each line's own group; else one that its file has elsewhere; else its file, if it is cut."""
    by_file = defaultdict(list)
    for line in lines:
        by_file[line.file.name].append(line)
    default = {}
    for name, same in by_file.items():
        given = {line.group for line in same} - {""}
        if len(given) > 1:
            _check_overlaps(same)
        cut = any(line.segment or line.id != same[0].id for line in same)
        default[name] = min(given, default="") or recording(name) or (name if cut else "")
    return [line.group or default[line.file.name] for line in lines]


def _check_overlaps(same: list[_Line]) -> None:
    """One file may be divided between groups, but no moment of it may be in two splits."""
    latest: dict[str, tuple[float, _Line]] = {}  # by split, the segment that ends last so far
    for line in sorted(same, key=lambda line: line.segment[0] if line.segment else 0):
        start, end = line.segment or (0.0, None)
        for split, (until, other) in latest.items():
            if split != line.split and start < until:
                raise line.row.error(
                    f"this part of {line.file.name} is in {line.split}, and overlaps the part in "
                    f"{split} on {other.row.place}. That is a leak; keep both in one split."
                )
        end = float("inf") if end is None else end
        if end > latest.get(line.split, (0.0,))[0]:
            latest[line.split] = (end, line)


def _check_repeat(first: _Line, before: Sample, line: _Line, sample: Sample) -> None:
    if (first.file.name, first.segment) != (line.file.name, line.segment):
        problem = "is the id of another sample on {}; make the ids unique, or remove that column"
    elif before.labels != sample.labels:
        problem = "has another label on {}; correct one, or give several labels in one row, as a;b"
    elif before.group != sample.group:
        problem = "has another group on {}; correct one"
    else:
        return
    raise line.row.error(f"{line.id!r} {problem.format(first.row.place)}.")
