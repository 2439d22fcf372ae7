"""The best adapter, as the two files that peft loads."""

import json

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
        # A recorded folder is never a full path. The dot keeps it from being taken for a model on the hub.
        "base_model_name_or_path": f"./{base.folder}" if base.folder else base.name,
        "revision": None if base.folder else base.revision,
    }
    write_text(json.dumps(config, indent=2) + "\n", job.output.config)
