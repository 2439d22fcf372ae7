# Every rule. A Snakefile includes this file, from a checkout or from the installed package.

from pronounlab.locations import DEFAULTS


configfile: DEFAULTS


include: "rules/common.smk"
include: "rules/inputs.smk"
include: "rules/data.smk"
include: "rules/behaviour.smk"
include: "rules/das.smk"
include: "rules/transfer.smk"
include: "rules/mixture.smk"
include: "rules/heads.smk"
include: "rules/construction.smk"
include: "rules/neurons.smk"
include: "rules/rewriting.smk"
include: "rules/bridge.smk"
include: "rules/parts.smk"
include: "rules/claims.smk"
include: "rules/targets.smk"
include: "rules/report.smk"


onstart:
    check_jobs()


onsuccess:
    finish()
