"""From what a user types after --torch to ready interpreters, built through nox and kept in a bounded cache."""

from torchmatrix.envs.environments import Environments

__all__ = ["Environments"]
