"""Ready pipelines, by name. Importing this is quick, because the help text lists them."""

from skvision.recipes._build import default_recipes as default_recipes, make_recipe
from skvision.recipes._parameters import full_name as full_name, set_everywhere as set_everywhere
from skvision.recipes._table import RECIPES as RECIPES

__all__ = ["make_recipe"]
