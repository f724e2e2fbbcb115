"""Plots of comparisons, fitted models and their predictions.

Each function draws on `ax`, or on a new figure, and returns the Axes. They need the ``plot``
extra.
"""

from skvision.plotting._axes import number_format as number_format
from skvision.plotting._catching import plot_catching_curves
from skvision.plotting._comparison import (
    baseline_name as baseline_name,
    plot_accuracy_against_time,
    plot_confusions,
    plot_grid_search,
    plot_learning_curves,
    plot_predictions,
    plot_scores,
    scores_size as scores_size,
)
from skvision.plotting._features import plot_image_words, plot_polar_warp, plot_visual_words
from skvision.plotting._fonts import add_fallback_fonts as add_fallback_fonts
from skvision.plotting._learned import Learned as Learned, what_was_learned as what_was_learned
from skvision.plotting._models import (
    plot_activations,
    plot_filters,
    plot_templates,
    plot_training_curves,
)
from skvision.plotting._predictions import plot_mistakes, plot_occlusion
from skvision.plotting._tiles import mosaic as mosaic, visible as visible

__all__ = [
    "plot_accuracy_against_time",
    "plot_activations",
    "plot_catching_curves",
    "plot_confusions",
    "plot_filters",
    "plot_grid_search",
    "plot_image_words",
    "plot_learning_curves",
    "plot_mistakes",
    "plot_occlusion",
    "plot_polar_warp",
    "plot_predictions",
    "plot_scores",
    "plot_templates",
    "plot_training_curves",
    "plot_visual_words",
]
