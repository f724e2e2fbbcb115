"""Ready pipelines, by name. Importing this is quick, because the help text lists them."""

from skvision.recipes._build import (
    auto_recipes as auto_recipes,
    default_recipes as default_recipes,
    full_name as full_name,
    make_recipe,
    set_everywhere as set_everywhere,
)
from skvision.recipes._table import (
    LAST_RESORT as LAST_RESORT,
    RECIPES as RECIPES,
    Family as Family,
    priority_of as priority_of,
    recipe_of as recipe_of,
)

__all__ = ["make_recipe"]
