"""Finds the models: every Model subclass with a ``name``, in any module of the model packages."""

import pkgutil
from functools import cache
from importlib import import_module

import core.ensembles
import core.models
from core.models.base import Model, ModelFamily


@cache
def get_model_registry() -> dict[str, type[Model]]:
    """Return the model classes by name, ordered by family and then by name."""
    modules = [
        import_module(module_info.name)
        for package in (core.models, core.ensembles)
        for module_info in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    model_classes = {
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Model) and hasattr(value, "name")
    }
    families = list(ModelFamily)
    ordered = sorted(
        model_classes, key=lambda model_class: (families.index(model_class.family), model_class.name)
    )
    return {model_class.name: model_class for model_class in ordered}
