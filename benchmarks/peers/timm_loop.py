"""The usual extraction script: timm, ImageFolder and a DataLoader; autocast on a GPU."""

import sys

import numpy as np
import timm
import torch
from torchvision.datasets import ImageFolder


def encode(model, folder, workers, device):
    model = model.eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    gpu = device != "cpu"
    loader = torch.utils.data.DataLoader(
        ImageFolder(folder, transform), 256 if gpu else 16, num_workers=int(workers), pin_memory=gpu
    )
    with torch.inference_mode(), torch.autocast("cuda" if gpu else "cpu", enabled=gpu):
        features = [model(x.to(device, non_blocking=True)).float().cpu() for x, _ in loader]
    return torch.cat(features).numpy()


def extract(name, folder, out, workers, device="cpu"):
    model = timm.create_model(name, pretrained=True, num_classes=0)
    np.save(out, encode(model, folder, workers, device))


if __name__ == "__main__":
    extract(*sys.argv[1:])
