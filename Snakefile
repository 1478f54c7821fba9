# From data sets to tables and figures. docs/workflow.md says what reruns when.

from repdiff.pipeline.plan.launch import plan_or_exit
from repdiff.pipeline.snakemake_adapter.workflow import SnakemakeWorkflow

adapter = SnakemakeWorkflow(workflow)

# Snakemake would merge another file into the demo, which it must not inherit from.
if adapter.is_main_process and not adapter.was_given_config_file:

    configfile: "config.yaml"


plan, run_file = plan_or_exit(config, adapter)
config.update(plan.job_config())


envvars:
    run_file,


wildcard_constraints:
    entry="[^/]+",


rule all:
    input:
        plan.targets,
    message:
        f"The results are in {plan.results}."


include: "rules/datasets.smk"
include: "rules/own_data.smk"
include: "rules/train.smk"
include: "rules/features.smk"
include: "rules/measure.smk"
include: "rules/capacity.smk"
include: "rules/compare.smk"
include: "rules/report.smk"


# A job on a cluster needs none of these.
if adapter.is_main_process:

    include: "rules/local.smk"


onerror:
    logger.error(plan.failure_note())
