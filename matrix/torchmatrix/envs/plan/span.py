"""The builds that a bisection may probe, in order from good to bad."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from torchmatrix.envs.plan.resolver import Build, Resolver, public_version
from torchmatrix.envs.plan.specs import Nightly, Published, Spec, parse_specs
from torchmatrix.errors import InputError


def span(resolver: Resolver, good: str, bad: str, among: Sequence[str], names: Collection[str]) -> list[Build]:
    (good_spec, first), (bad_spec, last) = _end(resolver, good, "--good", names), _end(resolver, bad, "--bad", names)
    if _identity(first) == _identity(last):
        raise InputError(f"--good and --bad are both {first.label}. Give two different builds.")
    if among:
        specs = [_like(spec, good_spec) for spec in parse_specs(among, names)]
        return [first, *_between(first, last, [build for spec in specs for build in resolver.builds(spec)]), last]
    if not (isinstance(good_spec, Published | Nightly) and isinstance(bad_spec, Published | Nightly)):
        return [first, last]
    if _kind(first) != _kind(last):
        raise InputError(
            f"{first.label} and {last.label} are different kinds of build, so no releases lie between them. "
            "Give ends of one kind, or list the steps with --among."
        )
    line = resolver.line(good_spec)
    return [first, *_between(first, last, [line.build(version) for version in line.standing()]), last]


def _end(resolver: Resolver, text: str, flag: str, names: Collection[str]) -> tuple[Spec, Build]:
    specs = parse_specs([text], names)
    builds = resolver.builds(specs[0])
    if len(specs) > 1 or len(builds) > 1:
        raise InputError(f"{flag} takes one build, not {text!r}. List the steps between the ends with --among.")
    return specs[0], builds[0]


def _like(spec: Spec, end: Spec) -> Spec:
    """Give a bare version among the candidates the same kind of build as the ends."""
    if isinstance(spec, Published) and isinstance(end, Published) and not (spec.backend or spec.conda):
        return replace(spec, backend=end.backend, conda=end.conda)
    return spec


def _kind(build: Build) -> tuple[str, str]:
    assert build.channel
    source = build.channel.source
    return source if source in ("conda", "nightly") else "wheel", build.label.partition("+")[2]


def _identity(build: Build) -> object:
    return build.named and build.label, build.interpreter or build.digest or build.spec


def _is_published(build: Build) -> bool:
    return build.release is not None and not build.digest and not build.named


def _between(first: Build, last: Build, listed: list[Build]) -> list[Build]:
    """Return the builds between the ends, in order.

    Releases go by version. Other builds have no order but the one they were given in.
    """
    ordered = list({_identity(build): build for build in listed}.values())
    if all(map(_is_published, ordered)):
        start = public_version(first) if _is_published(first) else None
        end = public_version(last) if _is_published(last) else None
        backwards = bool(start and end and start > end)
        low, high = (end, start) if backwards else (start, end)
        inside = [b for b in ordered if (not low or low < public_version(b)) and (not high or public_version(b) < high)]
        return sorted(inside, key=public_version, reverse=backwards)
    places = {_identity(build): place for place, build in enumerate(ordered)}
    after, before = places.get(_identity(first), -1), places.get(_identity(last), len(ordered))
    return ordered[after + 1 : before] if after < before else ordered[before + 1 : after][::-1]
