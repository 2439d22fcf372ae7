"""Count the tokens that really pass the model while a job runs. The smoke study's worker imports this."""

from functools import wraps
from pathlib import Path
from unittest.mock import patch

FOLDER = Path("counts")


def counted(run):
    """Wrap the worker's `run`, so that the first run of each job that holds a model leaves its count in FOLDER.

    The count is `Work.tokens`: a token at one layer of four is a quarter, and twice that if a gradient returns.
    """

    def run_and_count(step, function):
        path = FOLDER / file_name(step.rule, step.wildcards)
        if not step.loading or path.exists():
            return run(step, function)

        @wraps(function)
        def counting_function(job, model, **arguments):
            block_class = type(model.blocks[0])
            forward = block_class.forward
            token_layers = []

            def counting_forward(*inputs, **options):
                output = forward(*inputs, **options)
                directions = 2 if output.requires_grad else 1
                token_layers.append(directions * output.shape[:-1].numel())
                return output

            # A hook would not do, because pyvene removes all hooks.
            with patch.object(block_class, "forward", counting_forward):
                function(job, model=model, **arguments)
            FOLDER.mkdir(exist_ok=True)
            path.write_text(str(sum(token_layers) / model.layers))

        return run(step, counting_function)

    return run_and_count


def file_name(rule, wildcards):
    return " ".join([rule, *(f"{name}={value}" for name, value in sorted(wildcards.items()))])
