"""The commands that train, score and pack the students."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from .options import CONFIG, AsJson, Config, Limit, Set, open_project


def train(
    name: Annotated[str | None, Option(help="The new version's name; by default v1, v2 and so on.")] = None,
    config: Config = CONFIG,
    overrides: Set = None,
    as_json: AsJson = False,
) -> None:
    """Train a new version of the students. A stopped run resumes."""
    from ..training.jobs import plan_jobs
    from .display import line, print_json

    project = open_project(config, overrides)
    jobs = plan_jobs(project)
    from ..training.students import train

    if version := train(project, jobs, name):
        said = f"Students {version.name}: {version.folder}\nNext: {project.command('eval')}"
        print_json(dict(version) | {"adapters": version.adapters}) if as_json else line(said)


def eval_(
    split: Annotated[Literal["dev", "test"], Option(help="Use dev while you tune.")] = "test",
    limit: Limit = None,
    cast: Annotated[list[str] | None, Option(metavar="NAME", help="Score this cast too.")] = None,
    base: Annotated[bool, Option(help="Score the untuned base model's debate.")] = True,
    config: Config = CONFIG,
    overrides: Set = None,
    as_json: AsJson = False,
) -> None:
    """Compare the students with the teacher, and write the report."""
    from ..eval.evaluation import evaluate
    from ..inference.runner import with_runner
    from .display import print_json, show_evaluation

    project = open_project(config, overrides)
    evaluation = with_runner(project, lambda runner: evaluate(runner, split, limit, cast or (), base=base))
    (print_json if as_json else show_evaluation)(evaluation)
    raise Exit(1 if evaluation.systems["student"].failed else 0)


def package(
    folder: Annotated[Path | None, Argument(metavar="DIR", help="By default, a new folder in the workdir.")] = None,
    target: Annotated[
        Literal["folder", "ollama", "vllm", "hub"], Option("--for", help="A `folder` runs with no network.")
    ] = "folder",
    config: Config = CONFIG,
    overrides: Set = None,
) -> None:
    """Pack the students for an air-gapped machine, Ollama, vLLM or the Hub."""
    from ..workspace.versions import current_version
    from .display import line

    project = open_project(config, overrides)
    version = current_version(project)
    folder = folder or project.workdir / "packages" / f"{version.name}-{target}"
    from ..inference.packages import package

    package(project, target, folder)
    line(f"Wrote {folder}. Its README.md says how to run it.")


def check(
    scratch: Annotated[Path | None, Option(metavar="DIR", help="Where the random models go, for the run.")] = None,
    config: Config = CONFIG,
    overrides: Set = None,
    as_json: AsJson = False,
) -> None:
    """Check this machine's GPU on random 1.7B and 8B models, with no download and no project."""
    from ..pipeline.check import check_machine
    from .display import print_json, table

    steps = list(check_machine(scratch))
    rows = [
        (
            s.name,
            "ok" if s.passed else "FAILED",
            s.tokens_per_second and round(s.tokens_per_second),
            f"{s.peak_gb:.1f}",
            round(s.seconds),
            s.detail,
        )
        for s in steps
    ]
    print_json(steps) if as_json else table(("check", "result", "tokens/s", "peak GB", "seconds", "detail"), rows)
    raise Exit(0 if all(step.passed for step in steps) else 1)
