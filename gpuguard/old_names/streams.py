"""cuRAND's random streams, as the MRG streams that run on the new backend: the same laws, but other numbers."""

from typing import Any, Dict

from theano.sandbox.rng_mrg import M2, MRG_RandomStreams

from .stand_ins import become


class CURAND_RandomStreams(MRG_RandomStreams):
    def __init__(self, seed: int) -> None:
        become(self, _stream(seed))

    def __setstate__(self, state: Dict[str, Any]) -> None:
        become(self, _stream(state["_cur_seed"]))


def _stream(seed: int) -> Any:
    return MRG_RandomStreams(int(seed) % (int(M2) - 1) + 1)  # it refuses 0, and M2 and above
