"""The plan of one experiment: its jobs, where they write, and which of them are done."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from repdiff.pipeline.cache.behaviour import Behaviour
from repdiff.pipeline.cache.jobs import Job, JobBook
from repdiff.pipeline.cache.progress import Progress, progress
from repdiff.pipeline.cache.records import Finished, read_record
from repdiff.pipeline.cache.rules import DATA_RULES, FOLDERS
from repdiff.pipeline.cache.stamps import listed_files
from repdiff.pipeline.jobs.data import DataFolder
from repdiff.pipeline.jobs.pinned import REGISTRIES
from repdiff.pipeline.jobs.status import final_status
from repdiff.pipeline.migration.adoption import Adoption
from repdiff.pipeline.plan.config import Config
from repdiff.pipeline.plan.publishing import add_publishing, sure_files
from repdiff.pipeline.plan.studies import add_study


class Plan:
    """Every job of an experiment. Making a plan changes no result and starts nothing."""

    def __init__(self, config: Config, scripts: Path) -> None:
        self.config = config
        self.cache = Path(config.cache_dir)
        self.results = Path("results") / config.name
        self.data = DataFolder(Path(config.data_dir), self.cache, config.verify_checksums)
        finished, adoption = Finished(self.cache), Adoption(self.cache)
        keep, behaviour = config.keep_models, Behaviour(self.cache, lenient=config.keep_models)
        self.book = JobBook(scripts, finished, keep, REGISTRIES, adoption.adopt, behaviour)
        # For each study, the job that measures it and a book of all that it needs.
        self.studies: dict[str, tuple[Job, JobBook]] = {}
        self._add_jobs()

    @cached_property
    def progress(self) -> Progress:
        return progress({job: Path(self.path(job)) for job in self.book.jobs.values()})

    def path(self, job: Job) -> str:
        return str((self.cache if job.rule in FOLDERS else self.results) / job.place)

    def stamp(self, rule: str) -> str:
        return self.path(*self.book.of(rule))

    def files(self, rule: str) -> list[str]:
        """Return what a publishing rule is sure to write, and what else it wrote if it has run."""
        names = [*sure_files(self.config, rule), *listed_files(Path(self.stamp(rule)))]
        return [str(self.results / name) for name in dict.fromkeys(names)]

    def _add_jobs(self) -> None:
        config, book = self.config, self.book
        for study in config.studies:
            own = replace(book, jobs={})
            self.studies[study] = add_study(study, config, own, self.data), own
            book.jobs.update(own.jobs)
        add_publishing(
            config, book, self.data, {study: job for study, (job, _) in self.studies.items()}
        )
        # A copy that an earlier run accepted with `verify_checksums=false` does not slip in.
        for entry in (Path(self.path(job)) for job in book.of(*DATA_RULES)):
            if entry.exists():
                record = read_record(entry)
                final_status(record["settings"], record["facts"]["found_rows"], self.data.verify)
