import numpy as np
import pytest
import torch

from ood.extract.encoders.load import load
from ood.extract.encoders.spec import model_specs
from tests.support import picture


@pytest.fixture
def loaded():
    """Load a model as the command would."""

    def loaded(model, checkpoint=None, **options):
        options = dict.fromkeys(("branch", "layer", "pool", "transform", "frames")) | options
        [spec] = model_specs([model], [], [checkpoint] if checkpoint else [], **options)
        return load(spec)

    return loaded


@pytest.fixture(scope="session")
def inputs():
    """Two smooth pictures, or clips of them, about as a model receives them."""

    def inputs(side, frames=None):
        stack = [picture(seed, (side, side), seed) for seed in range(2 * (frames or 1))]
        x = torch.from_numpy(np.stack(stack) / 60 - 2).float()
        return (x.unflatten(0, (2, frames)) if frames else x).movedim(-1, 1).contiguous()

    return inputs


@pytest.fixture(autouse=True)
def seeded_on_one_thread_without_gradients():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.no_grad():
        yield
    torch.set_num_threads(threads)
