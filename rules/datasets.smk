rule download:
    """Fetch a file that data_dir lacks. Compute nodes are often offline, so this runs locally."""
    input:
        plan.download_inputs,
    output:
        f"{plan.data.path}/{{entry}}",
    log:
        plan.log("download"),
    wildcard_constraints:
        entry=plan.download_pattern(),
    localrule: True
    conda:
        plan.conda
    params:
        file=plan.download_spec,
    script:
        "../scripts/download.py"


rule prepare:
    """Convert a labelled image set to Zarr, once for all its relabelings."""
    input:
        plan.upstream("prepare"),
        files=plan.data_files("prepare"),
    output:
        directory(plan.output("prepare")),
    log:
        plan.log("prepare"),
    conda:
        plan.conda
    threads: 1
    params:
        spec=plan.spec("prepare"),
    script:
        "../scripts/prepare.py"
