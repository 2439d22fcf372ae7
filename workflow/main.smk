# Every rule. A Snakefile includes this file, from a checkout or from the installed package.

import pronounlab.study.slurm  # replaces the Slurm plugin's status check
from pronounlab.locations import DEFAULTS
from pronounlab.study.registry import EXPERIMENTS


configfile: DEFAULTS


include: "rules/common.smk"
include: "rules/data.smk"


for experiment in EXPERIMENTS:

    include: f"rules/{experiment}.smk"


include: "rules/report.smk"


plan.run_in_threads()


onstart:
    plan.start()


onsuccess:
    plan.finish()
