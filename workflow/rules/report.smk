# The final tables, figures and report, and the targets that stand for them.
# The rules in the two loops are written out, because `use rule` cannot give a rule a computed name.

from functools import partial

from pronounlab.files.reading import read_text
from pronounlab.files.records import Source
from pronounlab.study.departures import departures, outline_conditions, seeds
from pronounlab.study.next_steps import next_steps
from pronounlab.study.registry import CLAIM_WORDS, EXPERIMENTS
from pronounlab.tasks import sources

for group in plan.tables.groups:

    rule:
        """Join the models' parts of some tables, and lay them out as LaTeX and as figures."""
        name:
            f"publish_{group.tables[0]}"
        input:
            unpack(partial(plan.tables.inputs, group)),
        output:
            **plan.tables.outputs(group),
        log:
            f"{RESULTS}/logs/table-{group.tables[0]}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            job=plan.job(
                "report.publishing",
                experiment=group.experiment,
                words={"claim": CLAIM_WORDS} if "claims" in group.tables else {},
                present=plan.tables.present(group),
                code=[f"experiments.{group.experiment}.{module}" for module in ("declaration", "figures")],
            ),
        run:
            plan.execute(locals())


for name, example in plan.tables.examples.items():

    rule:
        """Work one example for the report."""
        name:
            f"example_{name}"
        input:
            **example.inputs,
            checkpoint=CHECKPOINT,
        output:
            table=f"{example.folder}/examples/{name}.parquet",
        log:
            f"{example.folder}/logs/example_{name}.log",
        localrule: not example.job.work
        conda:
            ENVIRONMENT
        threads: plan.model_jobs.threads_of if example.job.work else 1
        resources:
            **(plan.gpu if example.job.work else {}),
        params:
            job=example.job,
        run:
            plan.execute(locals())


def wanted_files(wildcards):
    """Return the final files of those parts of the study that the report must wait for."""
    files = []
    for part in plan.wanted():
        files += plan.tables.of_part(part)
    return files


def follows_papers():
    """Return whether the study has anything but an audit, which is no experiment of the papers."""
    return any(group.experiment != "audit" for group in plan.tables.groups)


use rule job as report with:
    """One page with the claims, every experiment, and the provenance."""
    input:
        files=wanted_files,
    output:
        page=f"{RESULTS}/report.html",
    log:
        f"{RESULTS}/logs/report.log",
    localrule: True
    params:
        job=plan.job(
            "report.page",
            template=Source.of(read_text, sources.REPORT),
            printed=Source.of(read_text, sources.PRINTED),
            published=plan.tables.published(),
            comparable=[name for name, condition in study.conditions.items() if condition.protocol != "interchange"],
            seeds=seeds(study),
            conditions=outline_conditions(study),
            departures=lambda wildcards: departures(study) if follows_papers() else None,
            next_steps=lambda wildcards: next_steps(study),
            stale=lambda wildcards: plan.stale_tables(),
            present={"files": plan.tables.shown()},
            code=[f"experiments.{name}.declaration" for name in EXPERIMENTS],
        ),


rule fidelity:
    """The pronoun-fidelity study."""
    input:
        plan.tables.of_part("fidelity"),
        rules.report.output,


rule neurons:
    """The gender-neuron study."""
    input:
        plan.tables.of_part("neurons"),
        rules.report.output,


rule bridge:
    """What the gender neurons do to pronoun fidelity."""
    input:
        plan.tables.of_part("bridge"),


rule tasks:
    """The study's own tables of pairs."""
    input:
        plan.tables.of_part("tasks"),
        rules.report.output,
