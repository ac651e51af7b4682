"""600 five-way five-shot prototype episodes on saved features, as EasyFSL's users write it."""

import sys

import numpy as np
import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate

torch.utils.data.Sampler.__init__ = lambda self, data_source=None: None  # torch dropped it

with np.load(sys.argv[1]) as saved:
    features, labels = saved["features"], np.unique(saved["labels"], return_inverse=True)[1]
dataset = FeaturesDataset(labels.tolist(), torch.from_numpy(features), [])
sampler = TaskSampler(dataset, n_way=5, n_shot=5, n_query=15, n_tasks=600)
loader = torch.utils.data.DataLoader(
    dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn
)
print(100 * evaluate(PrototypicalNetworks(feature_normalization=2), loader, "cpu", use_tqdm=False))
