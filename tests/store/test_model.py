"""Random histories of one store, on two workspaces and two remotes, against a simple model."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest
from numpy.testing import assert_array_equal

import ood
from ood.errors import DamagedError
from ood.store.draft import Draft
from ood.store.holdings import Copy
from tests.store.stores import DAMAGES, begin, content, fill, finish

FILES = ["features/c/0/0/0", "features/c/2/0/0", "labels/c/0", "ids/zarr.json"]
STEPS = {"write": 2, "interrupt": 1, "resume": 1, "damage": 4, "push": 5, "pull": 4}


@dataclass
class Site:
    """The model: a site shows the latest version that has reached it whole, and nothing else."""

    path: object
    version: int | None = None
    damaged: set = field(default_factory=set)


class World:
    def __init__(self, root, seed, monkeypatch):
        self.rng, self.patch, self.seen = random.Random(seed), monkeypatch, Counter()
        self.maker, self.reader = Site(root / "maker"), Site(root / "reader")
        self.remotes = [Site(root / "team"), Site(root / "team.zip")]
        self.draft, self.latest = None, -1

    def interrupt(self):
        if self.draft is None:
            self.latest += 1
            self.draft = begin(self.maker.path, self.latest)
        fill(self.draft, self.latest, self.rng.sample([0, 2], self.rng.randrange(3)))
        assert finish(self.draft) is None
        if (file := self.draft.path / FILES[0]).exists() and self.rng.random() < 0.5:
            self.rng.choice(list(DAMAGES.values()))(file)

    def resume(self):
        if self.draft:
            draft, self.draft = Draft(self.draft.workspace, self.draft.path), None
            fill(draft, self.latest)
            finish(draft)
            self.maker.version, self.maker.damaged = self.latest, set()
            self.seen["finished"] += 1

    def write(self):
        self.interrupt()
        self.resume()

    def damage(self):
        site = self.rng.choice([self.maker, self.reader, self.remotes[0]])
        if site.version is not None and (file := self.rng.choice(FILES)) not in site.damaged:
            self.rng.choice(list(DAMAGES.values()))(self.store(site).path / file)
            site.damaged.add(file)

    def push(self):
        source, target = self.rng.choice([self.maker, self.reader]), self.rng.choice(self.remotes)
        self.copy(source, target, lambda: ood.push(target.path, workspace=source.path))

    def pull(self):
        source, target = self.rng.choice(self.remotes), self.reader
        self.copy(source, target, lambda: ood.pull(source.path, workspace=target.path))

    def copy(self, source, target, run):
        if source.version is None:
            return
        newer = target.version is None or source.version > target.version
        if newer and self.rng.random() < 0.3:
            with self.patch.context() as patch, pytest.raises((ConnectionError, DamagedError)):
                cut_before_the_header(patch)
                run()
            self.seen["cut"] += 1
            return
        try:
            run()
        except DamagedError:
            assert source.damaged
            self.seen["refused"] += 1
            if source.version == target.version:  # it may have mended some files before it stopped
                left = self.problems(target)
                assert source.damaged & target.damaged <= left <= target.damaged
                target.damaged = left
            return
        if newer or source.version == target.version:
            self.seen["copied" if newer else "mended" if target.damaged else "present"] += 1
            target.version, target.damaged = source.version, set()
        else:
            self.seen["older"] += 1

    def store(self, site):
        return ood.open_store(model="m", workspace=site.path)

    def problems(self, site):
        [row] = ood.verify(self.store(site).path)
        return {problem.split()[0] for problem in row["problems"]}

    def check(self):
        for site in (self.maker, self.reader, self.remotes[0]):
            shown = [row for row in ood.list_stores(workspace=site.path) if row["complete"]]
            assert len(shown) == (site.version is not None)
            if shown:
                store = self.store(site)
                assert {problem.split()[0] for problem in store.damage()} == site.damaged
                if site.damaged & set(FILES[:3]):
                    with pytest.raises(DamagedError):
                        _ = store.features, store.labels
                else:
                    features, labels = content(site.version)
                    assert_array_equal(store.features, features)
                    assert store.labels.tolist() == labels


def cut_before_the_header(patch):
    real = Copy.each

    def each(*arguments):
        real(*arguments)
        raise ConnectionError

    patch.setattr(Copy, "each", each)


def test_random_histories_follow_the_model(tmp_path, monkeypatch):
    seen = Counter()
    for seed in range(3):
        world = World(tmp_path / str(seed), seed, monkeypatch)
        for step in ["write", *world.rng.choices(list(STEPS), list(STEPS.values()), k=50)]:
            print(seed, step)
            getattr(world, step)()
            world.check()
        seen += world.seen
    assert set(seen) == {"finished", "cut", "refused", "copied", "mended", "present", "older"}
