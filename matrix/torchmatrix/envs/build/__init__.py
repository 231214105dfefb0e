"""Builds one environment from its recipe, through nox."""
