"""What a run keeps between stores: decoding processes, loaded models and the device.

Each is set up when first needed, so a run that encodes nothing never imports torch.
"""

import logging
import platform
from contextlib import ExitStack
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from ood.extract.decode.prepare import Feed, Inputs
from ood.extract.decode.workers import Decoders
from ood.extract.encoders.spec import Description, ModelSpec, recall, remember
from ood.extract.options import Running
from ood.extract.plan import Plan
from ood.workspace import Workspace

if TYPE_CHECKING:
    from ood.extract.encoders.load import Model
    from ood.extract.encoders.run import Encoder, Lanes

log = logging.getLogger("ood")

_TRIAL_SAMPLES = 8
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

    @cached_property
    def lanes(self) -> "Lanes":
        from ood.extract.encoders.run import Lanes, choose_device

        lanes = Lanes(choose_device(self.running.device))
        self.callback(lanes.close)
        return lanes

    def describe(self, spec: ModelSpec) -> Description:
        remembered = None if spec in self._models else recall(self.workspace, spec)
        return remembered or self._model(spec).description

    def encoder(self, plan: Plan, precision: str | None) -> "Encoder":
        key = (plan.spec, precision)
        if key not in self._encoders:
            from ood.extract.encoders.run import Encoder

            device, model = self.lanes.device, self._model(plan.spec)
            if model.description != plan.description:
                raise ModelChanged
            exact = Encoder(model, device, self.running.batch_size)
            self._encoders[key] = exact.at(precision or "fp32")
        return self._encoders[key]

    def choose_precision(self, plan: Plan) -> str:
        """Try samples from across the dataset in float32 and in reduced precision."""
        from ood.extract.encoders.run import calibrate, reduced_precision

        exact, rows = self.encoder(plan, "fp32"), plan.samples.rows
        if reduced_precision(exact.device) is None:
            return "fp32"
        feed, inputs = Feed.of(plan.recipe), []
        for place in np.unique(np.linspace(0, len(rows) - 1, _TRIAL_SAMPLES).astype(int)):
            path = plan.samples.root / str(rows[place].path)
            [prepared] = self.decoders.prepare(path, [(rows[place], feed)])
            if isinstance(prepared, Inputs):
                inputs.append(prepared.pixels[len(prepared.pixels) // 2])
        chosen = calibrate(exact, self.lanes, inputs)
        if chosen is exact:
            log.info("%s: reduced precision changes the features; using fp32.", plan.subject.title)
        del self._encoders[plan.spec, "fp32"]
        self._encoders[plan.spec, chosen.precision] = chosen
        return chosen.precision

    def made_with(self) -> dict[str, str]:
        """The device and library versions. Nothing here names a person or a machine."""
        device = "none: every row was reused"
        if "lanes" in vars(self):
            device = self.lanes.device_name
        versions = {name: version(name) for name in _LIBRARIES}
        return {"device": device, "python": platform.python_version(), **versions}

    def _model(self, spec: ModelSpec) -> "Model":
        if spec not in self._models:
            from ood.extract.encoders.load import load

            _ = self.lanes  # a wrong --device should fail before a download
            self._models[spec] = load(spec)
            remember(self.workspace, spec, self._models[spec].description)
        return self._models[spec]
