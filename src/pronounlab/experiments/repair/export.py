"""The best adapter, as a folder that peft loads."""

import json
from pathlib import Path

import safetensors.numpy

from pronounlab.experiments.job import Job
from pronounlab.experiments.repair.choosing import find_exported
from pronounlab.files.artifacts import read_arrays, read_metadata, replacing, write_text
from pronounlab.models.hub import ADAPTER, ADAPTER_WEIGHTS, Checkpoint


def run(job: Job) -> None:
    path, base = find_exported(job.input.costs, job.input.weights), Checkpoint(**read_metadata(job.input.checkpoint))
    about = read_metadata(path)
    weights = {name: own * about["strength"] if "lora_B" in name else own for name, own in read_arrays(path).items()}
    with replacing(job.output.folder / ADAPTER_WEIGHTS) as scratch:
        scratch.write_bytes(safetensors.numpy.save(weights, metadata={"format": "pt"}))
    config = about["adapter"] | {
        "base_model_name_or_path": str(Path(base.folder).absolute()) if base.folder else base.name,
        "revision": None if base.folder else base.revision,
    }
    write_text(json.dumps(config, indent=2) + "\n", job.output.folder / ADAPTER)
