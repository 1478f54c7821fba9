from repdiff.pipeline.studies.registry import STUDIES

for study, job in plan.study_jobs.items():

    rule:
        """Run one study, and publish it to results/<name>/studies/."""
        name:
            study
        input:
            plan.study_inputs(study),
            files=[ancient(file.path) for file in job.files],
        output:
            plan.study_files(study),
            stamp=plan.path(job),
        log:
            plan.log(study),
        localrule: True
        conda:
            plan.conda
        threads: 1
        params:
            spec=plan.study_spec(study),
        script:
            "../scripts/study.py"


for study in STUDIES.keys() - plan.study_jobs.keys():

    rule:
        """Say that the config does not list this study."""
        name:
            study
        input:
            plan.refuse_unlisted(study),


rule wait:
    """Wait for an entry of the cache that another run is making."""
    output:
        temp(plan.wait_output()),
    log:
        plan.log("wait"),
    priority: -1
    localrule: True
    conda:
        plan.conda
    params:
        awaited=plan.wait_spec,
    script:
        "../scripts/wait.py"


rule former:
    """Refuse a file of earlier results that no present job is known to write."""
    input:
        plan.refuse_former,
    output:
        f"{plan.results}/{{former}}",
    wildcard_constraints:
        former=plan.former_pattern(),
