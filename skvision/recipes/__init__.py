"""Ready pipelines, by name. Importing this is quick, because the help text lists them."""

from skvision.recipes._build import (
    auto_recipes as auto_recipes,
    default_recipes as default_recipes,
    full_name as full_name,
    listed_recipes as listed_recipes,
    make_recipe,
    set_everywhere as set_everywhere,
)
from skvision.recipes._kinds import (
    HAND_MADE as HAND_MADE,
    KINDS as KINDS,
    OTHER as OTHER,
    PRETRAINED as PRETRAINED,
    RAW_PIXELS as RAW_PIXELS,
    TRAINED_HERE as TRAINED_HERE,
    kind_of as kind_of,
)
from skvision.recipes._names import (
    cost_of as cost_of,
    description_of as description_of,
    priority_of as priority_of,
    split_names as split_names,
)
from skvision.recipes._table import (
    LAST_RESORT as LAST_RESORT,
    RECIPES as RECIPES,
    recipe_of as recipe_of,
)

__all__ = ["make_recipe"]
