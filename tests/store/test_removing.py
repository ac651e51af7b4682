import io
import os

import pytest

import ood
from tests.store.stores import flip, make, tree
from tests.support import cli


def left():
    return {row["store"] for row in ood.list_stores(superseded=True)}


def probed(workspace, version=0, **options):
    store = make(workspace, version, rows=24, **options)
    return store, ood.probe(store, ways=2, episodes=3).records[0].path


def test_one_store_goes_and_its_results_stay_until_asked(workspace):
    (store, result), (other, others) = probed(workspace), probed(workspace, model="n")
    assert "Kept 1 result" in cli("rm", store.id).err
    assert left() == {other.id} and result.exists()
    assert not (workspace / "local/claims" / store.path.name).exists()
    assert cli("rm", "--model", "m", "--results").status == 0
    assert list(workspace.glob("results/*")) == [others]


def test_several_need_to_be_named_or_confirmed(workspace, monkeypatch):
    ids = [make(workspace, model=model).id for model in "abcd"]
    assert cli("rm", *ids[:2]).status == 0
    run = cli("rm", "--dataset", "d")
    assert run.status == 1 and "--yes" in run.err and ids[2] in run.err
    for answer, remaining in (("n\n", set(ids[2:])), ("y\n", set())):
        monkeypatch.setattr("sys.stdin", terminal := io.StringIO(answer))
        terminal.isatty = lambda: True
        cli("rm", "--dataset", "d")
        assert left() == remaining


def test_nothing_goes_by_accident(workspace, tmp_path):
    store, elsewhere = make(workspace), make(tmp_path / "elsewhere")
    before = tree(tmp_path)
    for arguments in (
        [],
        [""],
        [store.id[:1]],
        [store.id, "nope"],
        [store.id, "--model", "n"],
        [elsewhere.path],
        [workspace],
        ["--model", ""],
        ["--dataset", ""],
        ["--model", "m", "--model", "typo"],
    ):
        assert cli("rm", "--yes", *arguments).status == 1, arguments
    assert tree(tmp_path) == before


def test_an_older_revision_never_returns_silently(workspace):
    first, second, third = (make(workspace, version) for version in range(3))
    assert f"{second.id}  m on d  (superseded)" in cli("rm", third.id).err
    assert f"{second.id} is current again" in cli("rm", third.id, "--revert").err
    assert left() == {first.id, second.id}
    assert cli("rm", second.id, "--yes").status == 0
    assert left() == set()


def test_superseded_revisions_go_with_their_results(workspace):
    _, (store, result) = probed(workspace, 0), probed(workspace, 1)
    kept = {make(workspace, version, model="n").id for version in (0, 1)}
    assert cli("rm", "--superseded", "--model", "m").status == 0
    assert left() == {store.id, *kept}
    assert list(workspace.glob("results/*")) == [result]
    assert cli("verify").status == 0
    assert cli("rm", "--superseded", store.id, "--json").rows == []


def test_a_store_that_does_not_open_is_removed_by_its_folder(workspace):
    old, new, other = make(workspace, 0), make(workspace, 1), make(workspace, model="n")
    flip(new.path / "zarr.json")
    assert f"{old.id} is now current" in cli("rm", new.path).err
    assert left() == {old.id, other.id} and not new.path.exists()


@pytest.mark.parametrize("hours", [1, 30])
def test_only_abandoned_leftovers_are_swept(workspace, hours):
    leftover = workspace / "stores/.a.zarr.incoming"
    leftover.mkdir(parents=True)
    os.utime(leftover, (leftover.stat().st_mtime - 3600 * hours,) * 2)
    ood.remove_stores(superseded=True)
    assert leftover.exists() == (hours == 1)
