"""`nox -s matrix`, `bisect`, `sweep` and `report` run the torchmatrix command; the other sessions check it."""

import os
import sys

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["matrix"]

PROJECT = nox.project.load_toml("pyproject.toml")


def install(session: nox.Session, *packages: str) -> None:
    """Only when something has changed, so that a second run installs nothing and works offline."""
    # uv compiles nothing. Where Python may not either, every start of the command would take seconds.
    session.env["PYTHONDONTWRITEBYTECODE"] = ""
    stamp = os.path.join(session.virtualenv.location, "installed")
    wanted = repr((os.getcwd(), PROJECT["project"], packages))
    if os.path.exists(stamp):
        with open(stamp, encoding="utf-8") as file:
            if file.read() == wanted:
                return
    session.install("-e", ".", *packages)
    with open(stamp, "w", encoding="utf-8") as file:
        file.write(wanted)


def command(session: nox.Session, name: str) -> None:
    """Nox would turn every failure into status 1, so the command takes over this process and gives its own."""
    install(session, "submitit")
    program = os.path.join(session.bin, "torchmatrix")
    variables = {"TORCHMATRIX_CURRENT": _users_python(), **os.environ}
    os.chdir(session.invoked_from)
    sys.stderr.flush()
    os.execve(program, [program, name, *session.posargs], variables)


def _users_python() -> str:
    """`current` is the user's interpreter, not this session's."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return os.path.join(active, "bin", "python") if active else sys.executable


@nox.session
def matrix(session: nox.Session) -> None:
    """Compare releases and write a report: nox -s matrix -- --torch 2.1,2.4"""
    command(session, "run")


@nox.session
def bisect(session: nox.Session) -> None:
    """Find the release behind a slowdown: nox -s bisect -- train.py --good 2.1 --bad 2.4"""
    command(session, "bisect")


@nox.session
def sweep(session: nox.Session) -> None:
    """Find the operators that each release made slower: nox -s sweep -- --torch 2.1,2.4"""
    command(session, "sweep")


@nox.session
def report(session: nox.Session) -> None:
    """Rebuild or export a run's report: nox -s report -- reports/example --format md"""
    command(session, "report")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Leave out those that install PyTorch with: nox -s tests -- -m "not real" """
    install(session, *nox.project.dependency_groups(PROJECT, "test"))
    if session.posargs:
        session.run("pytest", *session.posargs)
        return
    session.run("pytest", "--numprocesses=2", "--dist=worksteal", "-m", "not real or counted")
    session.run("pytest", "-m", "real and not counted")  # alone, since they time real work


@nox.session
def slow(session: nox.Session) -> None:
    """Run the long tests and variants."""
    install(session, *nox.project.dependency_groups(PROJECT, "test"))
    session.run("pytest", "--slow", *session.posargs)


@nox.session
def slurm(session: nox.Session) -> None:
    """Run the tests that start a one-node Slurm on loopback. They need root, and Slurm and munge installed."""
    install(session, *nox.project.dependency_groups(PROJECT, "test"))
    session.run("pytest", "--slurm", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff, mypy, import-linter and the rule on patches."""
    install(session, *nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")
    session.run("python", "tools/check_patches.py")


@nox.session
def benchmark(session: nox.Session) -> None:
    """Measure torchmatrix itself, beside its peers: nox -s benchmark -- --help"""
    install(session)
    session.run("python", "-m", "benchmarks", *session.posargs)
