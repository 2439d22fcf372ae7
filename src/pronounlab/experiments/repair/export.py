"""The job that writes the best adapter as the two files that peft loads: its weights and its config."""

import json
from collections.abc import Sequence
from pathlib import Path

import safetensors.numpy

from pronounlab.experiments.job import Job
from pronounlab.files.anonymous import without_folders
from pronounlab.files.artifacts import read_arrays, read_frame, read_metadata, replacing, write_text
from pronounlab.models.hub import Checkpoint


def run(job: Job) -> None:
    exported = find_exported(job.input.costs, job.input.weights)
    metadata = read_metadata(exported)

    # An adapter adds B A to a matrix, so multiplying B alone builds the chosen strength in.
    weights = {
        name: matrix * metadata["strength"] if "lora_B" in name else matrix
        for name, matrix in read_arrays(exported).items()
    }
    with replacing(job.output.weights) as scratch:
        scratch.write_bytes(safetensors.numpy.save(weights, metadata={"format": "pt"}))

    base = Checkpoint(**read_metadata(job.input.checkpoint))
    config = metadata["adapter"] | name_base(base)
    write_text(json.dumps(config, indent=2) + "\n", job.output.config)


def find_exported(costs: Path, weights: Sequence[Path]) -> Path:
    """Pick, among the adapters' files, the one that the table of `costs` marks as exported."""
    table = read_frame(costs)
    trial = table.trial[table.exported].item()
    return next(path for path in weights if path.parent.name == trial)


def name_base(base: Checkpoint) -> dict[str, str | None]:
    """Give the keys by which peft finds an adapter's model. People share them, so they hold no full path."""
    if not base.folder:
        return {"base_model_name_or_path": base.name, "revision": base.revision}
    # The dot keeps a folder from being taken for a model on the hub.
    return {"base_model_name_or_path": f"./{without_folders(base.folder)}", "revision": None}
