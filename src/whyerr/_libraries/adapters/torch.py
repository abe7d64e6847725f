"""PyTorch, whose global generator draws the weights of any network built on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from whyerr._core.errors import InputError
from whyerr._libraries.adapter import Adapter


class Torch(Adapter):
    package = "torch"
    is_foundation = True
    has_generator = True
    takes_target_as_given = True

    def as_estimator(self, model: Any, factory: Any) -> Any:
        if not hasattr(model, "fit") and self.trainable_weights(model) is not None:
            raise InputError(
                f"The model is a PyTorch module, {type(model).__name__}, which does not say how it is trained. Give "
                "whyerr.from_functions(train, predict), where train(X, y, seed) builds the module and runs your loop."
            )
        return model

    def trainable_weights(self, thing: Any) -> list[Any] | None:
        import torch

        if isinstance(thing, torch.nn.Module):
            return [each for each in thing.parameters() if each.requires_grad and not torch.nn.parameter.is_lazy(each)]
        return [thing] if isinstance(thing, torch.Tensor) and thing.requires_grad and thing.is_leaf else None

    def seed_globals(self, seed: int) -> None:
        import torch

        torch.manual_seed(seed)

    @contextmanager
    def borrow_globals(self) -> Iterator[None]:
        import torch

        state, threads = torch.get_rng_state(), torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_rng_state(state)
            torch.set_num_threads(threads)


ADAPTER = Torch()
