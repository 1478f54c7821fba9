rule collect:
    """Gather measurements, training logs and provenance in results/<name>/measurements."""
    input:
        plan.upstream("collect"),
        files=plan.data_files("collect"),
    output:
        plan.files("collect"),
        stamp=plan.stamp("collect"),
    log:
        plan.log("collect"),
    localrule: True
    conda:
        plan.conda
    threads: 1
    params:
        spec=plan.spec("collect"),
    script:
        "../scripts/collect.py"


rule tables:
    """Print each study's tables as CSV, Markdown and LaTeX, and their numbers as macros."""
    input:
        plan.upstream("tables"),
        measurements=ancient(plan.files("collect")),
    output:
        plan.reported_files("tables"),
        stamp=plan.stamp("tables"),
    log:
        plan.log("tables"),
    localrule: True
    conda:
        plan.conda
    threads: 1
    params:
        spec=plan.spec("tables"),
    script:
        "../scripts/tables.py"


rule figures:
    """Draw each study's figures."""
    input:
        plan.upstream("figures"),
        measurements=ancient(plan.files("collect")),
    output:
        plan.reported_files("figures"),
        stamp=plan.stamp("figures"),
    log:
        plan.log("figures"),
    localrule: True
    conda:
        plan.conda
    threads: 1
    params:
        spec=plan.spec("figures"),
    script:
        "../scripts/figures.py"


rule report:
    """Put tables, report, warnings and provenance in one offline page."""
    input:
        plan.upstream("report"),
        measurements=ancient(plan.files("collect")),
    output:
        plan.reported_files("report"),
        stamp=plan.stamp("report"),
    log:
        plan.log("report"),
    localrule: True
    conda:
        plan.conda
    threads: 1
    params:
        spec=plan.spec("report"),
    script:
        "../scripts/report.py"
