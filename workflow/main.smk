# Every rule. A Snakefile includes this file, from a checkout or from the installed package.

import pronounlab.study.slurm  # replaces the Slurm plugin's status check
from pronounlab.locations import DEFAULTS
from pronounlab.study.launch import Launch
from pronounlab.study.registry import EXPERIMENTS
from pronounlab.study.snakemake_internals import run_in_threads


configfile: DEFAULTS


include: "rules/common.smk"
include: "rules/data.smk"


# A rule file may take the outputs of an earlier one's rules, as `rules.<name>.output`.
for experiment in EXPERIMENTS:

    include: f"rules/{experiment}.smk"


include: "rules/report.smk"


run_in_threads(workflow)
launch = Launch(plan)


onstart:
    launch.start()


onsuccess:
    launch.finish()
