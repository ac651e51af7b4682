"""`ood.probe`: the protocols, joined to the text encoders that zero-shot needs from `extract`."""

from functools import partial, update_wrapper

from ood.extract.text import TextEncoder
from ood.protocols import api

probe = partial(api.probe, _open_text=TextEncoder)
update_wrapper(probe, api.probe)
