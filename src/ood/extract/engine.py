"""What a run keeps between stores: decoding processes, loaded models and the device.

Each is set up when first needed, so a run that encodes nothing never imports torch.
"""

import platform
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.datasets.samples import Sample
from ood.errors import DamagedError
from ood.extract.decode.prepare import Feed, Inputs
from ood.extract.decode.workers import Decoders
from ood.extract.encoders.spec import Description, ModelSpec, recall, remember
from ood.extract.fill import Filler, Tally
from ood.extract.options import Running
from ood.extract.reading import Order, Target
from ood.workspace import Workspace

if TYPE_CHECKING:
    import torch

    from ood.extract.encoders.devices import Lanes
    from ood.extract.encoders.load import Model
    from ood.extract.encoders.run import Encoder

_LIBRARIES = ("ood-probes", "torch", "timm", "pillow", "av", "zarr")


class ModelChanged(Exception):
    """A model is not what it was when last loaded, so the plans made from memory are void."""


class Engine(ExitStack):
    def __init__(self, workspace: Workspace, running: Running) -> None:
        super().__init__()
        self.workspace, self.running = workspace, running
        self.decoders = Decoders(running.decoders, running.timeout)
        self.callback(self.decoders.close)
        self._models: dict[ModelSpec, Model] = {}
        self._encoders: dict[tuple[ModelSpec, str | None], Encoder] = {}
        self._targets: dict[Path, Target] = {}

    @cached_property
    def device(self) -> "torch.device":
        from ood.extract.encoders.devices import choose_device

        return choose_device(self.running.device.partition(",")[0])

    @cached_property
    def lanes(self) -> "Lanes":
        from ood.extract.encoders.devices import Lanes

        lanes = Lanes(self.device)
        self.callback(lanes.close)
        return lanes

    @property
    def resizes_on_device(self) -> bool:
        from ood.extract.encoders.devices import RESIZING

        return self.device.type in RESIZING

    def describe(self, spec: ModelSpec) -> Description:
        remembered = None if spec in self._models else recall(self.workspace, spec)
        return remembered or self._model(spec).description

    def encoder(
        self, spec: ModelSpec, description: Description, precision: str | None
    ) -> "Encoder":
        key = (spec, precision)
        if key not in self._encoders:
            self._encoders[key] = self._plain(spec, description).at(precision or "fp32")
        return self._encoders[key]

    def ready(self, spec: ModelSpec, description: Description, precision: str) -> None:
        self.encoder(spec, description, precision)

    def choose_precision(
        self,
        spec: ModelSpec,
        description: Description,
        recipe: dict[str, Any],
        trial: Sequence[tuple[Path, Sample]],
    ) -> tuple[str, str | None]:
        """The precision that the `trial` samples allow, and the one that this hardware favours."""
        from ood.extract.encoders.run import calibrate, reduced_precision

        if (favoured := reduced_precision(self.device)) is None:
            return "fp32", None
        feed = Feed.of(recipe)
        answers = self.decoders.prepare([(str(path), [(sample, feed)]) for path, sample in trial])
        inputs = [one.each()[len(one.pixels) // 2] for [one] in answers if isinstance(one, Inputs)]
        chosen = calibrate(self._plain(spec, description), self.lanes, inputs)
        self._encoders[spec, chosen.precision] = chosen
        return chosen.precision, favoured

    def fill(
        self,
        order: Order,
        advance: Callable[[int], None] = lambda rows: None,
        wrote: Callable[[int], None] = lambda chunk: None,
    ) -> Tally:
        targets = {}
        for path, model in order.drafts.items():
            with suppress(DamagedError):  # gone: another process has finished this job
                targets[path] = self._targets.get(path) or Target(self.workspace, path, *model)
        self._targets = targets
        if not targets:
            return Tally()
        filler = Filler(self, order, list(targets.values()))
        filler.fill(advance, wrote)
        return filler.tally

    def made_with(self) -> dict[str, str]:
        """The device and library versions. Nothing here names a person or a machine."""
        device = "none: every row was reused"
        if "lanes" in vars(self):
            device = self.lanes.device_name
        versions = {name: version(name) for name in _LIBRARIES}
        if "transformers" in sys.modules:
            versions["transformers"] = version("transformers")
        return {"device": device, "python": platform.python_version(), **versions}

    def _plain(self, spec: ModelSpec, description: Description) -> "Encoder":
        from ood.extract.encoders.run import Encoder

        device, model = self.lanes.device, self._model(spec)
        if model.description != description:
            raise ModelChanged
        return Encoder(model, device, self.running.batch_size)

    def _model(self, spec: ModelSpec) -> "Model":
        if spec not in self._models:
            from ood.extract.encoders.load import load

            _ = self.lanes  # a wrong --device should fail before a download
            self._models[spec] = load(spec)
            remember(self.workspace, spec, self._models[spec].description)
        return self._models[spec]
