"""What the columns' environments share, and what differs between them besides torch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchmatrix.model import units
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.report.content.table import Table

_COMMIT_DIGITS = 10


def settings(column: ColumnInfo) -> dict[str, str]:
    """Return everything known about a column but its list of packages."""
    known = {
        "torch": column.build or column.torch,
        "commit": column.commit[:_COMMIT_DIGITS],
        "Python": column.python,
        "numpy": column.packages.get("numpy", ""),
        "device": column.device,
        "CPU": column.cpu,
        "GPU": column.gpu,
        "threads": str(column.threads or ""),
        **column.libraries,
        **column.defaults,
        **column.env,
    }
    return {name: value for name, value in known.items() if value}


def side_by_side(title: str, columns: dict[str, dict[str, str]], *, differing: bool = True) -> Table:
    names = dict.fromkeys(name for values in columns.values() for name in values)
    rows = [(name, *(values.get(name, units.MISSING) for values in columns.values())) for name in names]
    return Table(title, ("name", *columns), [row for row in rows if not differing or len(set(row[1:])) > 1])


def differences(columns: Sequence[ColumnInfo]) -> Table:
    return side_by_side("What differs", {each.id: settings(each) for each in columns if each.status == "ok"})


def package_differences(columns: Sequence[ColumnInfo]) -> Table:
    packages = {each.id: dict(sorted(each.packages.items())) for each in columns if each.status == "ok"}
    return side_by_side("Packages that differ", packages)


def shared(columns: Sequence[ColumnInfo]) -> dict[str, str]:
    first, *others = [settings(each) for each in columns if each.status == "ok"] or [{}]
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def unshared(columns: Sequence[ColumnInfo]) -> Iterator[str]:
    """Yield a sentence for Python and one for numpy, if they differ.

    Either can cause a change that torch is blamed for.
    """
    for name in ("Python", "numpy"):
        users: dict[str, list[str]] = defaultdict(list)
        for column in columns:
            if column.status == "ok" and (version := settings(column).get(name)):
                users[version].append(column.id)
        if len(users) > 1:
            versions = "; ".join(f"{version} in {units.listed(ids, 4)}" for version, ids in users.items())
            yield f"The columns do not share one {name} ({versions}), so a change may come from {name}."
