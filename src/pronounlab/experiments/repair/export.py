"""The best adapter, as the two files that peft loads."""

import json
from pathlib import Path

import safetensors.numpy

from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.choosing import find_exported
from pronounlab.files.artifacts import read_arrays, read_metadata, replacing, write_text
from pronounlab.models.hub import Checkpoint


def run(job: Job) -> None:
    exported = find_exported(job.input.costs, job.input.weights)
    about = read_metadata(exported)
    weights = {
        name: matrix * about["strength"] if "lora_B" in name else matrix
        for name, matrix in read_arrays(exported).items()
    }
    with replacing(job.output.weights) as scratch:
        scratch.write_bytes(safetensors.numpy.save(weights, metadata={"format": "pt"}))

    base = Checkpoint(**read_metadata(job.input.checkpoint))
    config = about["adapter"] | {
        "base_model_name_or_path": name_local_base(Path(base.folder)) if base.folder else base.name,
        "revision": None if base.folder else base.revision,
    }
    write_text(json.dumps(config, indent=2) + "\n", job.output.config)


def name_local_base(folder: Path) -> str:
    """Name a model's folder from where the study runs, so that the adapter can be shared.

    A folder elsewhere goes by its name alone. The leading dot keeps anyone from taking that for a model on the hub.
    """
    if folder.is_relative_to(Path.cwd()):
        return f"./{folder.relative_to(Path.cwd())}"
    return f"./{folder.name if folder.is_absolute() else folder}"
