"""Print the two Kinetics700 lists of `classes.json` that the zero-shot benchmarks rest on.

A class overlaps if it is spelt like a class of UCF101, HMDB51 or RareAct, or if its name vector has
a cosine of at least 0.75 with one of UCF101 or HMDB51. The lists are model-labelled, and fixed:
changing them changes the benchmarks.
"""

import json

import numpy as np

from ood.datasets.catalog import class_lists
from ood.datasets.names import spelling
from ood.extract.text import TextEncoder
from ood.workspace import Workspace

ENCODER, THRESHOLD = "sentence-transformers/all-MiniLM-L6-v2", 0.75

lists = class_lists()
ours, theirs = lists["kinetics700"], lists["ucf101"] + lists["hmdb51"]
vectors = TextEncoder(ENCODER, Workspace.at()).vectors(ours + theirs)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
nearest = (vectors[: len(ours)] @ vectors[len(ours) :].T).max(axis=1)
spelt = {spelling(name) for name in theirs + lists["rareact"]}
overlap = [n for n, c in zip(ours, nearest, strict=True) if c >= THRESHOLD or spelling(n) in spelt]
apart = [name for name in ours if name not in overlap]
print(json.dumps({"kinetics700_apart": apart, "kinetics700_overlap": overlap}))
