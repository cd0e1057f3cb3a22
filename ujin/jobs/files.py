"""The files that a service takes its jobs from, and what came of reading them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from ujin.config.environment import Options
from ujin.config.reloader import Reloader
from ujin.config.secrets import secrets
from ujin.errors import ConfigError
from ujin.jobs.drafts import Draft, JobFile, JobFileFailure
from ujin.jobs.parse import Defaults
from ujin.jobs.spec import Definition, define, definition_of
from ujin.jobs.targets import Pace, load_targets


@dataclass
class LoadReport:
    loaded: list[str] = field(default_factory=list)
    failed: list[JobFileFailure] = field(default_factory=list)


class Files(ABC):
    """The files from which a `Catalog` reads jobs."""

    #: The targets file among them, if there is one.
    targets: Path | None = None

    def __init__(self, options: Options, pace: Pace | None = None) -> None:
        self.options, self.pace = options, pace or Pace()
        self.reloader = Reloader("what was loaded stays as it was")

    @property
    @abstractmethod
    def paths(self) -> list[Path]:
        """The paths that the user named. Of the processes that name the same, one polls."""

    @abstractmethod
    def read(self, defaults: Defaults) -> dict[str, Definition]: ...


class TargetsFile(Files):
    """The targets file of `ujin api`, if it was given one."""

    def __init__(self, path: Path | None, options: Options) -> None:
        super().__init__(options)
        self.targets = path

    @property
    def paths(self) -> list[Path]:
        return [self.targets] if self.targets else []

    def read(self, defaults: Defaults) -> dict[str, Definition]:
        if self.targets is None:
            return {}
        self.reloader.watch(self.targets)
        plan = load_targets(self.targets, self.options, defaults)
        self.pace = plan.pace
        return {
            job.key: Definition(job, enabled=job.enabled, targets_file=self.targets)
            for job in plan.jobs
        }


class JobFiles(Files):
    """A job file, a workflows folder and an ingest plan. An error in one leaves the rest loaded."""

    def __init__(
        self,
        options: Options,
        pace: Pace | None = None,
        *,
        file: Path | None = None,
        workflows: Path | None = None,
        plan: Path | None = None,
        targets: Path | None = None,
    ) -> None:
        """`targets` is a targets file. Its limits hold for all jobs, unless `pace` sets them."""
        super().__init__(options, pace)
        self._given_pace = self.pace.model_dump(exclude_unset=True)
        self.file, self.workflows, self.plan, self.targets = file, workflows, plan, targets
        self.reports: dict[str, LoadReport] = {}
        self._by_file: dict[Path, dict[str, Definition]] = {}

    @property
    def paths(self) -> list[Path]:
        if self.targets:  # so that it takes turns with `ujin serve` on the same file
            return [self.targets]
        return [path for path in (self.file, self.workflows, self.plan) if path]

    def read(self, defaults: Defaults) -> dict[str, Definition]:
        self.reloader.watch(*filter(None, [self.workflows]))  # `JobFile` adds each file it reads
        reports = {"file": LoadReport(), "workflows": LoadReport(), "plan": LoadReport()}
        groups = {
            "file": [self.file] if self.file else [],
            "workflows": self._list_workflows(reports["workflows"]),
            "plan": [self.plan] if self.plan else [],
        }
        by_file, definitions = {}, dict[str, Definition]()
        for group, paths in groups.items():
            report, defined_in = reports[group], dict[str, Path]()
            for path in paths:
                by_file[path] = self._read_file(path, group == "plan", defaults, report)
                for name in by_file[path]:
                    if name in defined_in:
                        error = (
                            f"duplicate id: {path.name} replaces the job of {defined_in[name].name}"
                        )
                        report.failed.append(JobFileFailure(name, error))
                    defined_in[name] = path
                definitions |= by_file[path]
            report.loaded = list(defined_in)
        if self.targets:
            by_file[self.targets] = self._read_targets(self.targets, defaults, reports["file"])
            definitions |= by_file[self.targets]
        self.reports, self._by_file = reports, by_file
        return definitions

    def _read_targets(
        self, path: Path, defaults: Defaults, report: LoadReport
    ) -> dict[str, Definition]:
        self.reloader.watch(path)
        try:
            plan = load_targets(path, self.options, defaults)
        except ConfigError as error:
            if path not in self._by_file:
                raise
            report.failed.append(JobFileFailure(path.stem, str(error)))
            return self._by_file[path]
        self.pace = plan.pace.model_copy(update=self._given_pace)
        return {job.key: definition_of(job, path) for job in plan.jobs}

    def failures(self) -> list[JobFileFailure]:
        return [failure for report in self.reports.values() for failure in report.failed]

    def _list_workflows(self, report: LoadReport) -> list[Path]:
        if (folder := self.workflows) is None:
            return []
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except FileNotFoundError:
            return []
        except OSError as error:
            report.failed.append(
                JobFileFailure(folder.name, f"cannot read {folder}: {error.strerror}")
            )
            return []
        return [p for p in paths if p.suffix.lower() in (".yaml", ".yml") and not p.is_dir()]

    def _read_file(
        self, path: Path, is_plan: bool, defaults: Defaults, report: LoadReport
    ) -> dict[str, Definition]:
        before, jobs, failures = self._by_file.get(path, {}), {}, []
        try:
            if path.is_dir():
                raise ConfigError("it is a folder, which goes after --workflows")
            drafts = JobFile(path, self.options, self.reloader.stamps).drafts(is_plan=is_plan)
        except ConfigError as error:
            drafts = [JobFileFailure(path.stem, str(error))]
        for draft in drafts:
            try:
                if isinstance(draft, JobFileFailure):
                    raise ConfigError(draft.error)
                jobs[draft.id] = _define(draft, before.get(draft.id), defaults)
            except ConfigError as error:
                text = str(error) if str(path) in str(error) else f"{path}: {error}"
                failures.append(JobFileFailure(draft.id, secrets.hide(text)))
        report.failed += failures
        # A mistake in an edit must not stop the jobs that the file was running.
        return before | jobs if failures and self.reloader.stamps[path] else jobs


def _define(draft: Draft, known: Definition | None, defaults: Defaults) -> Definition:
    if known and known.spec == draft.spec:
        return known  # this keeps the objects that plugins built for the job
    return define(draft.spec, defaults, shown=draft.shown, variables=draft.variables)
