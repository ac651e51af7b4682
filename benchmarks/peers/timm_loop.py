"""The usual extraction script: timm, ImageFolder and a DataLoader; autocast on a GPU."""

import numpy as np
import timm
import torch
from torchvision.datasets import ImageFolder


def extract(name, folder, out, workers, device):
    model = timm.create_model(name, pretrained=True, num_classes=0).eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    gpu = device != "cpu"
    loader = torch.utils.data.DataLoader(
        ImageFolder(folder, transform), 256 if gpu else 16, num_workers=int(workers), pin_memory=gpu
    )
    with torch.inference_mode(), torch.autocast("cuda" if gpu else "cpu", enabled=gpu):
        features = [model(x.to(device, non_blocking=True)).float().cpu() for x, _ in loader]
    np.save(out, torch.cat(features).numpy())
