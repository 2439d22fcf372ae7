"""Copy a study's finished jobs into a scratch folder, as the export will hold them, with records that agree."""

from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_jsonable_python

from pronounlab.experiments.declaration import find_experiment
from pronounlab.experiments.job import Job
from pronounlab.export.contents import Contents, Treatment, code_texts, find_text_columns, is_publishing
from pronounlab.export.privacy import Anonymiser
from pronounlab.export.survey import Finished
from pronounlab.files.artifacts import (
    find_stamp,
    read_arrays,
    read_metadata,
    write_arrays,
    write_frame,
    write_json,
    write_text,
)
from pronounlab.files.digests import digest_file, digest_result
from pronounlab.files.left_out import LeftOut, digest_values
from pronounlab.files.records import INPUTS, Step
from pronounlab.files.tables import join_parts, provenance_of, read_result, write_result
from pronounlab.report import page
from pronounlab.report.latex import to_latex
from pronounlab.study.config import Study
from pronounlab.study.departures import departures, outline_conditions
from pronounlab.study.next_steps import next_steps

#: The one job that is costly without holding a model.
ENDPOINT_RULE = "ask_endpoint"


class Copy:
    """The export as it grows in `scratch`, under the same relative path as the study. An unchanged file is a link."""

    def __init__(self, scratch: Path, contents: Contents, anonymiser: Anonymiser) -> None:
        self.scratch = scratch
        self.contents = contents
        self.anonymiser = anonymiser
        #: These three go by a file's path within the study.
        self.left_out: dict[str, LeftOut] = {}
        self.coded: list[str] = []
        self.linked: dict[str, str] = {}  # the hash of its bytes
        self._digests: dict[str, str | None] = {}

    def add(self, job: Finished, further_inputs: Mapping[str, str]) -> None:
        """Copy a job's outputs and its record, which also gets the `further_inputs` with their hashes."""
        step = job.step
        self.contents.mark(step)
        left_out_before = step.left_out_outputs(job.record)
        for path in step.output_files():
            name = str(path.relative_to(step.root))
            if name in left_out_before:
                self.left_out[name] = left_out_before[name]
                continue
            treatment = self.contents.treat(step, path)
            if treatment == Treatment.KEEP:
                self._keep(job, path)
            elif treatment == Treatment.CODE:
                self._code(path, name)
            else:
                self._leave_out(job, path, treatment)

        if is_publishing(step):
            self._join_coded_tables(step)
        self._write_record(job, further_inputs)

    def add_report(self, step: Step, study: Study) -> None:
        """Write the report anew, from nothing but the exported files. `study` has the exported settings."""
        shown = [path for path in step.input_files() if (self.scratch / path).exists()]
        if not any(path.suffix == ".csv" for path in shown):
            return
        changes: dict[str, Any] = {
            "stale": [],
            "next_steps": next_steps(study),
            "conditions": outline_conditions(study),
        }
        if step.settings["departures"] is not None:
            changes["departures"] = departures(study)
        settings = step.settings | to_jsonable_python(changes)
        step = step.model_copy(update={"settings": settings, "input": {"files": shown}})

        sources = {name: source.read() for name, source in step.sources.items()}
        source_digests = {name: source.digest(sources[name]) for name, source in step.sources.items()}
        job = Job({}, SimpleNamespace(**step.input), SimpleNamespace(**step.output), identity="", provenance={})
        with chdir(self.scratch):
            page.run(job, **sources, **settings)
            step.write_record(step.given(source_digests))

    def _keep(self, job: Finished, output: Path) -> None:
        """Link an output, or what its job put into a folder. A file whose stamp has a path is written anew."""
        root = job.step.root
        for name, digest in job.record["made"].items():
            path = root / name
            if not path.is_relative_to(output):
                continue
            stamp = find_stamp(path) or {}  # A figure has none, and nor have an adapter's files.
            cleaned = self.anonymiser.clean(stamp)
            copy = self.scratch / path
            if cleaned == stamp:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.symlink_to(path.resolve())
                self.linked[name] = digest
            elif path.suffix == ".parquet":
                write_frame(pq.read_table(path).to_pandas(), copy, cleaned)
            elif path.suffix == ".safetensors":
                write_arrays(read_arrays(path), copy, cleaned)
            else:
                write_json(cleaned, copy)

    def _code(self, path: Path, name: str) -> None:
        table = pq.read_table(path)
        columns = {column: table[column] for column in table.column_names}
        for column in find_text_columns(table.schema):
            columns[column] = pa.array(code_texts(table[column].to_pylist()), pa.string())
        coded = pa.table(columns, metadata=table.schema.metadata)
        write_frame(coded.to_pandas(), self.scratch / path, self.anonymiser.clean(read_metadata(path)))
        self.coded.append(name)

    def _leave_out(self, job: Finished, path: Path, treatment: Treatment) -> None:
        step = job.step
        name = str(path.relative_to(step.root))
        input_names = [str(file.relative_to(step.root)) for file in step.input_files()]
        has_cheap_inputs = all(self.left_out[file].cheap for file in input_names if file in self.left_out)
        is_table = path.suffix == ".parquet"
        self.left_out[name] = LeftOut(
            reason=treatment.value,
            cheap=has_cheap_inputs and not step.loading and step.rule != ENDPOINT_RULE,
            made=job.record["made"].get(name),
            digest=digest_result(path) if path.is_file() else None,
            values=digest_values(pq.read_table(path)) if is_table else None,
            pronouns=read_metadata(path).get("pronouns") if is_table else None,
        )

    def _join_coded_tables(self, step: Step) -> None:
        """Join a final table and its LaTeX again, if one of its parts now has codes for its text."""
        inputs = SimpleNamespace(**step.input)
        outputs = SimpleNamespace(**step.output)
        for path in outputs.tables:
            parts = getattr(inputs, path.stem)
            if not any(str(part.relative_to(step.root)) in self.coded for part in parts):
                continue
            copy = self.scratch / path
            write_result(join_parts([self.scratch / part for part in parts]), copy, read_metadata(provenance_of(copy)))
            if path.with_suffix(".tex") in outputs.latex:
                layout = find_experiment(step.settings["experiment"]).layouts[path.stem]
                write_text(to_latex(layout, read_result(copy), step.settings["words"]), copy.with_suffix(".tex"))

    def _write_record(self, job: Finished, further_inputs: Mapping[str, str]) -> None:
        """Write the job's record with the hashes of the files as they are exported."""
        step = job.step
        made = {}
        for path in step.output_files():
            name = str(path.relative_to(step.root))
            copy = self.scratch / path
            if name in self.left_out:
                self._digests[name] = self.left_out[name].digest
            else:
                self._digests[name] = digest_result(copy) if copy.is_file() else None
        for name, digest in job.record["made"].items():
            copy = self.scratch / step.root / name
            if name in self.left_out or copy.is_symlink():
                made[name] = digest
            elif copy.is_file():
                made[name] = digest_file(copy)

        given = self.anonymiser.clean(job.record["given"])
        given[INPUTS] = {name: self._digests.get(name, digest) for name, digest in given[INPUTS].items()}
        given[INPUTS] |= further_inputs
        record = {"rule": step.rule, "given": given, "made": made, "waived": job.record.get("waived", False)}
        write_json(record, self.scratch / step.record)
