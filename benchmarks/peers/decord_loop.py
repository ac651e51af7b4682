"""Five 2 s clips of four frames with decord and float32 timm; a shared frame is encoded once."""

from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image


class Videos(torch.utils.data.Dataset):
    def __init__(self, folder, transform):
        self.files, self.transform = sorted(Path(folder).glob("*/*")), transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        import decord

        reader = decord.VideoReader(str(self.files[index]), num_threads=1)
        ticks = np.arange(0, len(reader), reader.get_avg_fps() / 2).astype(int)
        starts = np.linspace(0, max(len(ticks) - 4, 0), 5).astype(int)
        frames, take = np.unique(
            ticks[starts[:, None] + np.arange(4) % len(ticks)], return_inverse=True
        )
        pictures = reader.get_batch(frames).asnumpy()
        return torch.stack([self.transform(Image.fromarray(one)) for one in pictures]), take


def extract(name, folder, out, workers, device):
    model = timm.create_model(name, pretrained=True, num_classes=0).eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    loader = torch.utils.data.DataLoader(Videos(folder, transform), None, num_workers=int(workers))
    with torch.inference_mode():
        features = [model(x.to(device)).cpu()[take].mean(dim=1) for x, take in loader]
    np.save(out, torch.stack(features).numpy())
