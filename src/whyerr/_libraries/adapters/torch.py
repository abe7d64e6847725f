"""PyTorch, whose global generator draws the weights of any network built on it."""

from collections.abc import Iterator
from contextlib import contextmanager

from whyerr._libraries.adapter import Adapter


class Torch(Adapter):
    package = "torch"
    is_foundation = True

    def seed_globals(self, seed: int) -> None:
        import torch

        torch.manual_seed(seed)

    @contextmanager
    def borrow_globals(self) -> Iterator[None]:
        import torch

        state = torch.get_rng_state()
        try:
            yield
        finally:
            torch.set_rng_state(state)


ADAPTER = Torch()
