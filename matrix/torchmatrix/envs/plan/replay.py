"""Recipes that repeat the exact packages of a past run."""

from collections.abc import Mapping

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.plan import extras
from torchmatrix.model.columns import Recipe


def repeated(cache: Cache, recipe: Recipe, packages: Mapping[str, str]) -> Recipe:
    """Return a ready environment's recipe if it holds just these packages, or else one that installs just them."""
    wanted = _beside_torch(packages)
    own = cache.entry(recipe).ready()
    if own and _beside_torch(own.packages) == wanted:
        return recipe
    for entry, ready in cache.ready_entries():
        same_torch = _torch_of(ready.recipe) == _torch_of(recipe)
        # A recipe whose logins were removed no longer leads to its entry.
        if same_torch and _beside_torch(ready.packages) == wanted and cache.entry(ready.recipe) == entry:
            return ready.recipe
    # A package that came from an address is not on the index under its version.
    direct = {extras.name_of(each): each for each in recipe.requirements if Requirement(each).url}
    pins = (direct.get(name) or extras.pin(name, version) for name, version in wanted.items())
    return replace(recipe, requirements=tuple(sorted(pins)), overrides=(), locked=True)


def _beside_torch(packages: Mapping[str, str]) -> dict[str, str]:
    return {canonicalize_name(name): version for name, version in packages.items() if name.lower() != "torch"}


def _torch_of(recipe: Recipe) -> Recipe:
    return replace(recipe, requirements=(), overrides=(), locked=False)
