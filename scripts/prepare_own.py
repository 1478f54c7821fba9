from typing import TYPE_CHECKING

from repdiff.errors import error_context
from repdiff.pipeline.cache.running import cached
from repdiff.pipeline.jobs.status import describe_data
from repdiff.readers.location import resolve_paths

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with cached(snakemake) as run, error_context(run.settings["key"]):
    settings = run.settings
    facts = run.registered(settings["entry"])(
        resolve_paths(settings["given"], run.files),
        run.out,
        run.provenance,
        **settings["arguments"],
    )
    run.facts.update(facts, **describe_data(run, facts["found_rows"], snakemake.config), own=True)
