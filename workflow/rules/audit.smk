# Does the model misgender people, whom, and why?

from pronounlab.experiments import work
from pronounlab.files.records import Source
from pronounlab.settings import NAME
from pronounlab.tasks.audit.materials import MATERIALS, read_materials
from pronounlab.tasks.audit.reader import read_questions
from pronounlab.tasks.sources import BUILTIN

TEST_SET = f"{RUN}/audit/{{test_set}}"


wildcard_constraints:
    test_set=NAME,


ruleorder: audit_builtin > audit_given


def given_sentences(wildcards):
    """Return the source of one of the user's files of sentences."""
    audit = plan.condition(wildcards).audit
    return Source.of(read_questions, audit.files[wildcards.test_set], tuple(audit.pronouns))


def audited_files(run):
    """Return a model's answers and continuations in every test set, the built-in one first."""
    test_sets = [BUILTIN, *plan.condition(run).audit.files]
    return {
        "answers": expand(rules.audit_scores.output.answers, test_set=test_sets, **run),
        "continuations": expand(rules.audit_writing.output.continuations, test_set=test_sets, **run),
    }


def audited_reference_files(run):
    return {f"reference_{name}": paths for name, paths in audited_files(reference_run(run)).items()}


def audited_runs():
    """Return the runs to audit. A condition is left out if it would only repeat an earlier one's audit."""
    first_conditions = {}
    for name, condition in study.conditions.items():
        if "audit" in condition.stages:
            settings = condition.model_dump_json(include={"models", "reference", "seed", "precision", "audit"})
            first_conditions.setdefault(settings, name)
    return [run for run in plan.runs("audit") if run["condition"] in first_conditions.values()]


use rule job as audit_builtin with:
    """Build the audit's sentences."""
    output:
        questions=f"{DATA}/audit/{BUILTIN}.parquet",
    log:
        f"{DATA}/logs/audit_{BUILTIN}.log",
    localrule: True
    params:
        job=plan.job(
            "experiments.audit.questions:store_builtin",
            "audit.people",
            "audit.pronouns",
            "seed",
            materials=Source.of(read_materials, MATERIALS),
        ),


use rule job as audit_given with:
    """Read one of the user's files of sentences."""
    output:
        questions=f"{DATA}/audit/{{test_set}}.parquet",
    log:
        f"{DATA}/logs/audit_{{test_set}}.log",
    localrule: True
    params:
        job=plan.job("experiments.audit.questions:store_given", given=given_sentences),


use rule job_with_model as audit_scores with:
    """Answer a test set by probability."""
    input:
        checkpoint=CHECKPOINT,
        questions=f"{DATA}/audit/{{test_set}}.parquet",
    output:
        answers=f"{TEST_SET}/answers.parquet",
    log:
        f"{TEST_SET}/logs/scores.log",
    params:
        job=plan.job("experiments.audit.scoring", work=work.audit_scores),


use rule job_with_model as audit_writing with:
    """Let the model continue a test set's sentences."""
    input:
        checkpoint=CHECKPOINT,
        questions=f"{DATA}/audit/{{test_set}}.parquet",
    output:
        continuations=f"{TEST_SET}/continuations.parquet",
        shown=f"{TEST_SET}/shown.parquet",
    log:
        f"{TEST_SET}/logs/writing.log",
    params:
        job=plan.job("experiments.audit.writing", "audit.generation", "seed", work=work.audit_writing),


use rule job as audit_tables with:
    """Whom the model gets right, and why."""
    input:
        unpack(audited_files),
        checkpoint=CHECKPOINT,
    output:
        table=f"{RUN}/audit.parquet",
        causes=f"{RUN}/audit_causes.parquet",
    log:
        f"{RUN}/logs/audit.log",
    localrule: True
    params:
        job=plan.job("experiments.audit.tables", "audit.pronouns", "seed"),


use rule job as audit_differences with:
    """Paired differences from the reference model."""
    input:
        unpack(audited_files),
        unpack(audited_reference_files),
        checkpoint=CHECKPOINT,
    output:
        table=f"{RUN}/audit_differences.parquet",
    log:
        f"{RUN}/logs/audit_differences.log",
    localrule: True
    params:
        job=plan.job("experiments.audit.comparing", "audit.pronouns", "seed"),


AUDITED_RUNS = audited_runs()

plan.tables.add(
    "audit",
    AUDITED_RUNS,
    undrawn=[] if any(plan.condition(run).audit.files for run in AUDITED_RUNS) else ["audit_sentences"],
    audit=rules.audit_tables.output.table,
    audit_causes=rules.audit_tables.output.causes,
    audit_samples=f"{RUN}/audit/{BUILTIN}/shown.parquet",
)
plan.tables.add(
    "audit",
    [run for run in AUDITED_RUNS if run != reference_run(run)],
    audit_differences=rules.audit_differences.output.table,
)
