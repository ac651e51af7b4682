"""A folder of class folders, with or without split folders above them."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, groupby, repeat

from ood.datasets.samples import Media, Sample, Splits
from ood.datasets.tree import Tree, as_text, media_of, stem
from ood.errors import OodError, some

log = logging.getLogger("ood")

SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval)(set)?(?![a-z])", re.IGNORECASE
)
_RECORDING = re.compile(r"v_(\w+_g\d\d)_c\d\d|([\w-]{11})_\d{6}_\d{6}", re.ASCII)

Folders = dict[str, list[str]]  # as `Tree.folders`


def recording(path: str) -> str:
    """Which recording a clip was cut from, where it is named as UCF101 or a crawler names it."""
    match = _RECORDING.fullmatch(stem(path)) if media_of(path) == "video" else None
    return (match[1] or match[2]) if match else ""


@lru_cache(maxsize=4096)
def split_of(folders: str) -> str:
    """`train`, `val` or `test`, by the innermost folder that is named like one; else nothing."""
    words = [match[1].lower() for match in SPLIT_WORD.finditer(folders)]
    named = [
        split for word in words for split in ("train", "val", "test") if word.startswith(split)
    ]
    return named[-1] if named else ""


def read_folders(tree: Tree, media: str | None = None) -> tuple[Splits, Media]:
    """Ids are paths from the folder that holds the class (or split) folders."""
    kinds: dict[Media | None, Folders] = {"image": {}, "video": {}, None: {}}
    for folder, names in tree.folders.items():
        for media_kind, same in groupby(names, media_of):
            kinds[media_kind].setdefault(folder, []).extend(same)
    chosen, kind = _choose_media(tree, kinds["image"], kinds["video"], media)
    firsts = [folder + names[0] for folder, names in chosen.items()]  # each stands for its folder
    top = _wrappers(firsts)
    parts = [as_text(path[len(top) :]).split("/") for path in firsts]
    depth = 2 if _has_splits(tree, parts) else 1
    splits: Splits = defaultdict(list)
    loose = []
    for (folder, names), steps in zip(chosen.items(), parts, strict=True):
        paths = [folder + name for name in names]
        if len(steps) <= depth:
            loose += paths
            continue
        ids = map(as_text, [path[len(top) :] for path in paths] if top else paths)
        groups = map(recording, paths) if kind == "video" else repeat("")
        split = steps[0].lower() if depth == 2 else "all"
        splits[split] += map(Sample, ids, paths, repeat((steps[depth - 1],)), groups)
    if not splits:
        raise OodError(
            f"{tree.root} has no class folders; expected <class>/<file> or <split>/<class>/<file>."
        )
    if loose:
        log.warning("Left out %d files that are in no class folder: %s", len(loose), some(loose, 3))
    _report_ignored(tree, top, depth, chosen, kinds[None])
    return splits, kind


def _report_ignored(tree: Tree, top: str, depth: int, chosen: Folders, others: Folders) -> None:
    """A file in a class folder may be a sample in a format that is not read."""
    inside: dict[str, list[str]] = defaultdict(list)  # a class folder, and the folders from it down
    for folder in tree.folders:
        steps = folder[len(top) :].split("/")
        if (
            folder.startswith(top)
            and len(steps) > depth
            and (depth == 1 or SPLIT_WORD.search(steps[0]))
        ):
            inside["/".join(steps[:depth])].append(folder)
    if empty := [name for name, folders in inside.items() if chosen.keys().isdisjoint(folders)]:
        held = _paths(tree.folders, inside[empty[0]])
        raise OodError(
            f"{tree.root} has class folders with files but no sample: {some(empty)}. They hold "
            f"{some(held, 2)}. Convert the files to a format such as .jpg or .mp4, "
            "check --media, or move folders that are not classes away."
        )
    if ignored := _paths(others, chain(*inside.values())):
        log.warning(
            "Left out %d files in class folders that lack an image or video extension: %s",
            len(ignored),
            some(ignored, 3),
        )


def _paths(folders: Folders, which: Iterable[str]) -> list[str]:
    return [folder + name for folder in which for name in folders.get(folder, ())]


def _choose_media(
    tree: Tree, images: Folders, videos: Folders, media: str | None
) -> tuple[Folders, Media]:
    # A picture beside the class folders is a cover, not a reason to doubt what the dataset is.
    inside = [kind for kind, folders in (("image", images), ("video", videos)) if any(folders)]
    if media is None and len(inside) == 2:
        stills, clips = _paths(images, images), _paths(videos, videos)
        raise OodError(
            f"{tree.root} holds {len(stills):,} images (such as {stills[0]}) and {len(clips):,} "
            f"videos (such as {clips[0]}). Say which are samples: --media image, video or all."
        )
    media = media or next(iter(inside), "all")
    both = {folder: images.get(folder, []) + videos.get(folder, []) for folder in images | videos}
    if not (chosen := {"image": images, "video": videos, "all": both}[media]):
        raise OodError(
            f"{tree.root} holds no {'image or video' if media == 'all' else media} files."
        )
    return chosen, "image" if media == "image" or not videos else "video"


def _wrappers(paths: list[str]) -> str:
    """The folders that merely wrap the dataset, as `2750/` does in `eurosat/2750/Forest/`."""
    top = ""
    while True:
        below = [path[len(top) :].split("/", 2) for path in paths if "/" in path[len(top) :]]
        folders = {names[0] for names in below}
        classes = {names[1] for names in below if len(names) > 2}
        if len(folders) != 1 or not classes or SPLIT_WORD.search(folder := folders.pop()):
            return top
        top += folder + "/"
        paths = [path for path in paths if path.startswith(top)]


def _has_splits(tree: Tree, parts: list[list[str]]) -> bool:
    below: dict[str, set[str]] = defaultdict(set)
    for names in parts:
        if len(names) > 1:
            below[names[0]].update(names[1:2] if len(names) > 2 else ())
    like_splits = {name for name in below if SPLIT_WORD.search(name)}
    if like_splits == set(below):
        if like_splits and not any(below.values()):
            raise OodError(f"The split folders of {tree.root} hold no class folders.")
        return bool(like_splits)
    if any(len(below[name]) > 1 for name in like_splits):
        raise OodError(
            f"{tree.root} holds split folders ({some(sorted(like_splits))}) beside other folders "
            f"({some(sorted(set(below) - like_splits))}). Move those away, or name one split's "
            "folder as the dataset."
        )
    shared = set.intersection(*below.values())
    if len(shared) > 1 and len(below) > 1:
        log.warning(
            "Classes are the top folders (%s), not the folders that repeat inside them (%s). "
            "If the top folders are domains, give each as its own --dataset.",
            some(sorted(below), 4),
            some(sorted(shared), 4),
        )
    return False
