from pronounlab import WORKFLOW


include: WORKFLOW


rule all:
    default_target: True
    input:
        rules.fidelity.input,
        rules.neurons.input,
        rules.bridge.input,
        rules.tasks.input,
