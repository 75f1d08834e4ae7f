"""The unit of work, which is the same in one process and on a cluster."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sinobench.errors import InputError, MethodError
from sinobench.runs.image_folder import RunFiles
from sinobench.runs.records import Result

Failure = InputError | MethodError


class StudyError(InputError):
    """One study cannot be scored, through no fault of a method."""


@dataclass(frozen=True)
class Task:
    """One study in one scenario, for the methods that still lack its result.

    Attributes:
        fingerprint: The study's, when the run began.
        scenario: Its name in the plan.
        identities: Each method's `Setup.identity`, by spec.
        files: Where to save each method's images, by spec. Empty if none are saved.
    """

    study: str
    fingerprint: str
    scenario: str
    identities: dict[str, dict[str, Any]]
    files: dict[str, RunFiles] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.study} in {self.scenario}"

    def failed(self, spec: str, error: Failure) -> TaskResult:
        """Wrap a method's error in one that names the method, study and scenario."""
        kind = InputError if isinstance(error, InputError) else MethodError
        failure = kind(f"{spec} failed on {self}: {error}")
        failure.__cause__ = error.__cause__
        return TaskResult(self, spec, failure)


class TaskResult(NamedTuple):
    """One method's result or error for a task."""

    task: Task
    spec: str
    result: Result | Failure
