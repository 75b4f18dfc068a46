"""A further round of training, on the students' own mistakes."""

from ..data_gen.attempts import attempt
from ..inference.runner import with_runner
from ..workspace.progress import say
from ..workspace.project import Project
from ..workspace.versions import Version
from .run import learn


def refine(project: Project, limit: int | None) -> Version:
    """Raises `Stopped` when people have new turns to curate."""
    before = sum(project.store.taught_counts().values()) if project.has_store else 0
    say(with_runner(project, lambda runner: attempt(runner, limit)).summary())
    return learn(project, new=sum(project.store.taught_counts().values()) > before)
