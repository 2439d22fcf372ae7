"""Going on with smaller batches when a GPU runs out of memory."""

import gc
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import torch

from pronounlab.errors import InputError
from pronounlab.models.adapter import LoadedModel
from pronounlab.progress import note

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def until_it_fits(model: LoadedModel, attempt: Callable[[], Result]) -> Result:
    """Call `attempt`, and halve the model's batch size and memory budget whenever memory runs out.

    `attempt` must start afresh each time. The model keeps the batch size and budget that worked.
    """
    while True:
        try:
            return attempt()
        except torch.OutOfMemoryError:
            pass  # the failed attempt's tensors are freed only once its exception is gone
        if model.tokens_per_batch == 1:
            raise InputError(f"{model.name} runs out of memory even with the smallest batch. Give it more GPUs.")
        model.tokens_per_batch //= 2
        model.budget //= 2
        note(f"  Out of memory. Going on with {model.tokens_per_batch} tokens in a batch.")
        gc.collect()
        torch.cuda.empty_cache()


def halving(
    function: Callable[Concatenate[LoadedModel, Arguments], Result],
) -> Callable[Concatenate[LoadedModel, Arguments], Result]:
    """Make a function of a model start again with smaller batches when memory runs out."""

    @wraps(function)
    def retrying(model: LoadedModel, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return until_it_fits(model, lambda: function(model, *arguments, **keywords))

    return retrying
