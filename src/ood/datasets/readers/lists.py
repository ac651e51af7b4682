"""Video datasets that come with plain-text lists of files."""

import re

from ood.datasets.catalog import Entry
from ood.datasets.readers import class_key, spellings
from ood.datasets.samples import Sample, Splits
from ood.datasets.tables import read_text
from ood.datasets.tree import LayoutError, Tree
from ood.errors import OodError

_UCF_LINE = re.compile(r'"?([^/\\]+)[/\\](v_\w+?_(g\d\d)_c\d\d)\.\w+"?([\s,;]+\d*)?', re.IGNORECASE)


def ucf101(tree: Tree, entry: Entry) -> Splits:
    """`train` and `test` are official split 1; `train2`, `test2`, `train3`, `test3` the others."""
    beside = tree.root.parent / "ucfTrainTestlist"  # when the root is UCF-101/ itself
    own = any(path.lower().endswith("list01.txt") for path in tree.files)
    lists = Tree(beside) if beside.is_dir() and not own else tree
    official = spellings(entry)
    splits: Splits = {}
    for fold in (1, 2, 3):
        for side in ("train", "test"):
            try:
                file = lists.annotation(f"{side}list0{fold}.txt")
            except LayoutError:
                if fold == 1:
                    raise
                continue
            rows = splits[side if fold == 1 else f"{side}{fold}"] = []
            for number, line in enumerate(read_text(file).splitlines(), 1):
                if not line.strip(" \t,;"):
                    continue
                match = _UCF_LINE.fullmatch(line.strip())
                # The folder gives the class: HandstandPushups holds v_HandStandPushups_*.
                label = match and official.get(class_key(match[1]))
                if not (match and label):
                    raise OodError(
                        f"{file}, line {number}: expected <Class>/v_<Class>_gNN_cNN.avi "
                        f"with a UCF101 class, not {line.strip()[:80]!r}."
                    )
                group = f"{label}_{match[3].lower()}"
                rows.append(Sample(match[2], tree.find(match[2], "video"), (label,), group))
    return splits
