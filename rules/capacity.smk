rule prepare_factors:
    """Stream a seeded subsample of a data set of factors into Zarr."""
    input:
        plan.upstream("prepare_factors"),
        files=plan.data_files("prepare_factors"),
    output:
        directory(plan.output("prepare_factors")),
    log:
        plan.log("prepare_factors"),
    conda:
        plan.conda
    threads: 1
    params:
        spec=plan.spec("prepare_factors"),
    script:
        "../scripts/prepare_factors.py"


rule fetch_weights:
    """Download pretrained weights. Compute nodes are often offline, so this runs locally."""
    input:
        plan.upstream("fetch_weights"),
    output:
        directory(plan.output("fetch_weights")),
    log:
        plan.log("fetch_weights"),
    localrule: True
    conda:
        plan.conda
    threads: 1
    params:
        spec=plan.spec("fetch_weights"),
    script:
        "../scripts/fetch_weights.py"


rule train_encoder:
    """Train one seed of a supervised network or a VAE, on training rows."""
    input:
        plan.upstream("train_encoder"),
    output:
        directory(plan.output("train_encoder")),
    log:
        plan.log("train_encoder"),
    conda:
        plan.conda
    threads: 1
    resources:
        gpu=plan.gpus("train_encoder"),
    params:
        spec=plan.spec("train_encoder"),
    script:
        "../scripts/train_encoder.py"


rule encode:
    """Store one representation of a data set's three splits."""
    input:
        plan.upstream("encode"),
        files=plan.data_files("encode"),
    output:
        directory(plan.output("encode")),
    log:
        plan.log("encode"),
    conda:
        plan.conda
    threads: 1
    resources:
        gpu=plan.gpus("encode"),
    params:
        spec=plan.spec("encode"),
    script:
        "../scripts/encode.py"


rule probe:
    """Train one family of probes on one representation."""
    input:
        plan.upstream("probe"),
        files=plan.data_files("probe"),
    output:
        directory(plan.output("probe")),
    log:
        plan.log("probe"),
    conda:
        plan.conda
    threads: 1
    resources:
        gpu=plan.gpus("probe"),
    params:
        spec=plan.spec("probe"),
    script:
        "../scripts/probe.py"
