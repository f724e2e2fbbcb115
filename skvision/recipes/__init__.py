"""Ready pipelines, by name. Importing this is quick, because the help text lists them."""

from skvision.recipes._build import (
    default_recipes as default_recipes,
    full_name as full_name,
    make_recipe,
    set_everywhere as set_everywhere,
)
from skvision.recipes._table import RECIPES as RECIPES, priority_of as priority_of

__all__ = ["make_recipe"]
