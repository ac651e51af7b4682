"""A small copy of each catalogue dataset, laid out as its download unpacks.

Each function here is named for its dataset; `build` runs one.
"""

import json
import zlib
from collections import defaultdict
from itertools import product

import numpy as np

from ood.datasets.catalog import class_lists
from ood.datasets.tree import media_of
from tests.support import picture, write_image, write_video

CLIP_HEADER = "label,youtube_id,time_start,time_end,split,is_cc"
MIMED = ["playing piano", "shooting goal (soccer)", "archery"]
CHARADES = ["Holding some clothes", "Closing a door", "Someone is sneezing"]
TOMATO = [f"Tomato___{name}" for name in ("healthy", "Leaf_Mold", "Spider_mites Two-spotted")]
CROPS = [*TOMATO, "Pepper,_bell___healthy", "Corn_(maize)___Common_rust_"]
RED, GREEN, BLUE = (
    663,
    1684,
    2505,
)  # tints far enough apart to outlast a training clip's colour jitter
TINTS = dict(zip(MIMED, (RED, GREEN, BLUE), strict=True))
TINTS |= dict.fromkeys(("walking", "handstand", "eating"), RED)
TINTS |= dict.fromkeys(("telephoning", "punch", "sleeping"), BLUE)


class Maker:
    """Writes real media, in which files of one `kind` share a colour; or, faster, mere names."""

    def __init__(self, root, real=False, each=3):
        self.root, self.real, self.each = root, real, each
        self.labels = defaultdict(list)

    def media(self, path, kind="", frames=4):
        seed, tint = zlib.crc32(path.encode()), TINTS.get(kind) or zlib.adler32(kind.encode())
        if not self.real:
            self.text(path, path.rpartition("/")[2])
        elif media_of(path) == "image":
            write_image(self.root / path, seed, tint=tint)
        else:
            write_video(self.root / path, seed, frames, fps=2, size=(32, 32), tint=tint)

    def sample(self, split, label, path, kind=None):
        self.media(path, kind or label)
        self.labels[split].append(label)

    def text(self, path, *lines, end="\n"):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes("".join(line + end for line in lines).encode())


def youtube_id(*parts):
    return f"-{zlib.crc32(repr(parts).encode()):08x}_Z"


def kinetics(make, top, classes):
    for split in ("train", "val"):
        lines = []
        for (label, kind), number in product(classes.items(), range(make.each)):
            video = youtube_id(top, split, label, number)
            make.sample(split, label, f"{top}/{split}/{video}_000007_000017.mp4", kind)
            lines.append(f'"{label}",{video},7,17,{split},0')
        make.text(f"{top}/annotations/{split}.csv", CLIP_HEADER, *lines)


def kinetics400(make):
    kinetics(make, "k400", {label: label for label in [*MIMED, "training dog"]})


def kinetics700(make):
    classes = {
        "eating cake": "eating",
        "eating chips": "eating",
        "sleeping": "sleeping",
        "jogging": "",
    }
    kinetics(make, "k700-2020", classes)


def mimetics50(make):
    lines = []
    for label, start in product(MIMED, range(make.each)):
        video = youtube_id(label)
        make.sample("test", label, f"{label}/{video}_{start:06}_{start + 1:06}.mp4")
        lines.append(f"{label},{video},{start},{start + 1},test,0")
    make.text("mimetics_v1.0.csv", CLIP_HEADER, *lines)


def mimetics10(make):
    mimetics50(make)
    make.labels["test"] = [label for label in make.labels["test"] if label != "archery"]


def charadesego(make):
    make.text(
        "CharadesEgo/Charades_v1_classes.txt", *(f"c00{n} {c}" for n, c in enumerate(CHARADES))
    )
    for side, (view, twin) in product(("train", "test"), (("3rd", ""), ("1st", "EGO"))):
        lines = []
        for code, number in product(range(3), range(make.each)):
            video = f"{side[:3].upper()}{code}{number}{twin}"
            make.media(f"CharadesEgo_v1_480/{video}.mp4", CHARADES[code], frames=8)
            lines.append(f'{video},"A person, at home",c00{code} 0.00 2.00;c00{code} 1.50 4.60,4.0')
            make.labels[f"{side}_{view}"] += [(CHARADES[code],)] * 2
        name = f"CharadesEgo/CharadesEgo_v1_{side}_only{view}.csv"
        make.text(name, "id,script,actions,length", *lines, "EMPTY,Nothing,,9.5")


def mit(make):
    for split, folder in (("train", "training"), ("val", "validation")):
        lines = []
        for label, number in product(("walking", "telephoning", "playing+music"), range(make.each)):
            make.sample(split, label, f"Moments_in_Time_Raw/{folder}/{label}/{split}-{number}.mp4")
            lines.append(f"{label}/{split}-{number}.mp4,{label},4,0")
        make.text(f"Moments_in_Time_Raw/{folder}Set.csv", *lines)


def tinyvirat(make):
    kinds = {
        ("activity_walking", "vehicle_moving"): "walking",
        ("specialized_talking_phone",): "telephoning",
        ("Misc",): "other",
    }
    for split in ("train", "val"):
        clips = []
        for (video, labels), number in product(enumerate(kinds), range(make.each)):
            path = f"VIRAT_S_{video}/{number}.mp4"
            make.sample(split, labels, f"TinyVIRAT_V2/videos/{split}/{path}", kinds[labels])
            clips.append(
                {"id": number, "video_id": f"VIRAT_S_{video}", "path": path, "label": labels}
            )
        make.text(f"TinyVIRAT_V2/tiny_{split}_v2.json", json.dumps(clips))
    make.media("TinyVIRAT_V2/videos/test/00000.mp4")


def sims4action(make):
    lines = []
    actions = (("Wa", "Walk", "walking"), ("UP", "Usephone", "telephoning"), ("TV", "WatchTV", ""))
    for (split, subject), (prefix, label, kind) in product(
        {"train": 1, "val": 7, "test": 4}.items(), actions
    ):
        video = f"{prefix}_S{subject}K1_fC6.avi"
        make.media(f"Sims4ActionVideos/{label}/{video}", kind, frames=8)
        lines += [f"{video};{label};{split};0;0;90", f"{video};{label};{split};1;90;101"]
        make.labels[split] += [label] * 2
    header = "VideoName;Activity1;Split;chunk_nr_in_video;frame_start;frame_end"
    make.text("GamingToGamingBenchmark/SimsSplitsChunks.csv", header, *lines)


def actorshift(make):
    lines = []
    for label, number in product(("eating", "sleeping"), range(make.each)):
        make.sample("test", label, f"ActorShift/{label}/panda_{label}{number}.mp4")
        lines.append(f"{label}/panda_{label}{number}.mp4,{label}")
    make.text("annotations/val.csv", *lines)


def ucf101(make):
    kinds = {"HandstandPushups": "handstand", "HandstandWalking": "handstand", "Punch": "punch"}
    for split, first in (("train", 8), ("test", 1)):
        lines = []
        for label, group in product([*kinds, "YoYo"], range(first, first + make.each)):
            path = f"{label}/v_{label.replace('standP', 'StandP')}_g{group:02}_c01.avi"
            make.sample(split, label, f"UCF-101/{path}", kinds.get(label))
            lines.append(f"{path} 1" if split == "train" else path)
        make.text(f"ucfTrainTestlist/{split}list01.txt", *lines, end="\r\n")


def hmdb51(make):
    for label in class_lists()["hmdb51"]:
        lines = [f"Lost_{label}_f_cm_np1_le_med_0.avi 0 "]
        if label in ("handstand", "punch", "kick"):
            for (tag, split), number in product(((1, "train"), (2, "test")), range(make.each)):
                name = f"[HQ]_(a&b;_#{tag}{number})!_{label}_f_cm_np1_le_med_{number}.avi"
                make.sample(split, label, f"{label}/{name}")
                lines.append(f"{name} {tag} ")
        make.text(f"testTrainMulti_7030_splits/{label}_test_split1.txt", *lines)


def rareact(make):
    lines = []
    for code, action in enumerate(("blend,phone", "cut,rock")):
        video = youtube_id(action)
        make.media(f"rareact/{video}.mp4", action, frames=8)
        lines += [f"{3 * code + n},{video},{n},{n + 2},7,{action},{(1, 1, 2)[n]}" for n in range(3)]
        make.labels["test"] += [action.replace(",", " ")] * 2
    make.text("rareact.csv", "id,video_id,start,end,class_id,verb,noun,annotation", *lines)


def toybox(make):
    toys = {"cat": "animals", "mug": "households"}
    for toy, number, motion in product(toys, (1, 30), ("rxplus", "tz", "present", "hodgepodge")):
        name = f"{toy}_{number:02}_pivothead"
        kind = toy if motion == "present" else motion
        make.sample("all", toy, f"{toys[toy]}/{name}/{name}_{motion}.mp4", kind)


def coil100(make):
    for number, angle in product((1, 10, 100), (0, 5, 355)):
        make.sample("all", f"obj{number}", f"coil-100/obj{number}__{angle}.png")
    make.text("coil-100/convertGroupppm2png.pl", "#!/usr/bin/perl")


def stl10(make):
    (make.root / "stl10_binary").mkdir(parents=True)
    for seed, split in enumerate(("train", "test")):
        codes = [1, 10] * make.each
        pictures = [picture([seed, n], (96, 96), code) for n, code in enumerate(codes)]
        columns_first = np.array(pictures).transpose(0, 3, 2, 1)
        (make.root / f"stl10_binary/{split}_X.bin").write_bytes(columns_first.tobytes())
        (make.root / f"stl10_binary/{split}_y.bin").write_bytes(bytes(codes))
        make.labels[split] = ["airplane", "truck"] * make.each


def miniimagenet(make):
    for split, label in (("train", "n01532829"), ("val", "n01855672"), ("test", "n01930112")):
        names = [f"{label}{2 * number + 1:08}.jpg" for number in range(make.each)]
        for name in names:
            make.sample(split, label, f"images/{name}")
        make.text(f"{split}.csv", "filename,label", *(f"{name},{label}" for name in names))


def cropdiseases(make):
    for label, number in product(CROPS, range(make.each)):
        suffix = ("JPG", "jpg", "png")[number % 3]
        make.sample("train", label, f"dataset/train/{label}/0a1b___GH_HL Leaf {number}.1.{suffix}")
    make.media(f"dataset/test/{CROPS[0]}/ffff___other 1.JPG")


def eurosat(make):
    for label, number in product(class_lists()["eurosat"][:5], range(make.each)):
        make.sample("all", label, f"2750/{label}/{label}_{number + 1}.jpg")


def isic2018(make):
    classes = class_lists()["isic2018"]
    truth, lesions = [f"image,{','.join(classes)}"], ["image,lesion_id,diagnosis_confirm_type"]
    for place, (label, _) in enumerate(product(classes[:5], range(make.each))):
        name = f"ISIC_{place:07}"
        make.sample("train", label, f"ISIC2018_Task3_Training_Input/{name}.jpg")
        truth.append(",".join([name, *(str(float(one == label)) for one in classes)]))
        lesions.append(f"{name},HAM_{label}{place // 2},histopathology")
    make.text("ISIC2018_Task3_Training_Input/ATTRIBUTION.txt", "HAM10000")
    make.text("ISIC2018_Task3_Training_GroundTruth/ISIC2018_Task3_Training_GroundTruth.csv", *truth)
    make.text("ISIC2018_Task3_Training_LesionGroupings.csv", *lesions)


def chestx(make):
    kept = class_lists()["chestx"][:5]
    lines = ["Image Index,Finding Labels,OriginalImage[Width,Height],"]
    findings = product(
        enumerate([*kept, "Pneumonia", "No Finding", "Mass|Nodule"]), range(make.each)
    )
    for (patient, label), visit in findings:
        name = f"{patient:08}_{visit:03}.png"
        make.media(f"images_{patient % 2 + 1:03}/images/{name}", label)
        lines.append(f"{name},{label},1024,1024,")
        make.labels["all"] += [label] * (label in kept)
    make.text("Data_Entry_2017.csv", *lines)


def build(name, root, **options):
    """Write the dataset `name` at `root`, and give by split the labels of its samples."""
    make = Maker(root, **options)
    globals()[name](make)
    return dict(make.labels)
