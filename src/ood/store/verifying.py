"""`ood verify`."""

from pathlib import Path
from typing import Any

from ood.errors import OodError
from ood.progress import progress
from ood.store import arrays, records
from ood.store.draft import Draft
from ood.store.holdings import Copy, Flaw, Holdings
from ood.store.places import Folder, Place
from ood.store.reaching import reach
from ood.store.read import in_parallel
from ood.store.urls import is_url
from ood.store.wanted import Wanted, nothing
from ood.workspace import OneOrMany, PathLike, Workspace, many

Row = dict[str, Any]


def verify(
    path: OneOrMany[PathLike] = None,
    *,
    model: OneOrMany[str] = None,
    dataset: OneOrMany[PathLike] = None,
    split: OneOrMany[str] = None,
    workspace: PathLike | None = None,
) -> list[Row]:
    """Read every byte of the workspace's stores and results, or of those at `path`.

    `path` is a store's folder or id, a result's file, another workspace, a `.zip` or a URL. Gives a
    row for each store and result, with `ok` and a list of `problems`; damage raises no error.
    """
    home = Folder(Workspace.at(workspace).path)
    wanted = Wanted(None, model, dataset, split)
    rows = [] if many(path) else _place(home, wanted)
    for one in many(path):
        local = Path(one).expanduser()
        if not is_url(one) and local.suffix == ".npz" and local.is_file():
            rows.append(_result(Folder(local.absolute().parent), local.name, local.stat().st_size))
        elif is_url(one) or local.exists() or local.suffix or len(local.parts) != 1:
            with reach(one) as place:
                rows += _place(place, wanted)
        else:
            rows += map(_store, Wanted(one).stores(Holdings(home)))
    return rows


def _place(place: Place, wanted: Wanted) -> list[Row]:
    holdings = Holdings(place)
    stores = wanted.stores(holdings, superseded=True)
    rows = [_row("store", place.show(name), [str(p)]) for name, p in holdings.unreadable.items()]
    cut = "it has no zarr.json: a push is under way or was cut short, and `ood push` finishes it"
    rows += [_row("store", at, [f"{at}: {cut}."]) for at in map(place.show, holdings.arriving)]
    rows += map(_store, stores)
    sizes = place.results()

    def is_wanted(name: str) -> bool:
        try:
            return not wanted or wanted.result(records.peek(place, name, sizes[name]), stores)
        except OodError:
            return True

    names = [name for name in sizes if is_wanted(name)]
    rows += in_parallel(lambda name: _result(place, name, sizes[name]), names, place.workers)
    if not rows:
        raise nothing(holdings, str(wanted))
    return rows


def _store(store: Copy) -> Row:
    header = store.header

    def check(file: str) -> str | None:
        try:
            store.sound(file)
        except Flaw as flaw:
            return flaw.brief
        finally:
            advance(1)
        return None

    if header.revision:
        with progress(header.title, len(header.files), "files") as advance:
            problems = [problem for problem in store.each(check) if problem]
    else:
        problems = _unfinished(store)
    names = {key: getattr(header, key) for key in ("model", "dataset", "split")}
    return _row("store", store.shown, problems) | names | {"store": store.id}


def _unfinished(store: Copy) -> list[str]:
    problems = ["it is unfinished; the same `ood extract` resumes it"]
    if isinstance(store.place, Folder):
        draft = Draft(Workspace(store.place.path), Path(store.shown))
        for chunk in range(draft.header.chunks):
            if draft.receipt(chunk) and not draft.has(chunk):
                problems.append(f"{arrays.chunk_file(chunk)} does not match its receipt")
    return problems


def _result(place: Place, name: str, size: int) -> Row:
    try:
        records.sound(place, name, size)
    except OodError as problem:
        return _row("result", place.show(name), [str(problem)])
    return _row("result", place.show(name), [])


def _row(kind: str, path: str, problems: list[str]) -> Row:
    return {"kind": kind, "path": path, "ok": not problems, "problems": problems}
