"""The figures of a comparison, for its report and its write-up."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from skvision import plotting
from skvision._runtime.messages import warn
from skvision._runtime.text import first_few
from skvision.evaluation import Ranking


class Figure(NamedTuple):
    """A plot of a comparison, which is not drawn yet."""

    title: str
    plot: Callable[..., object]  # takes ax=
    inches: tuple[float, float] = (4.6, 3)

    def saved(self, kind: str) -> io.BytesIO:
        """Draw it into a file of this kind, such as "png"."""
        from matplotlib import figure, rc_context  # not pyplot, which has global state

        drawing, file = figure.Figure(self.inches), io.BytesIO()
        self.plot(ax=drawing.subplots())
        if (lacking := plotting.add_fallback_fonts(drawing)) and kind == "pdf":
            warn(
                f"No installed font has these letters, so a PDF figure shows boxes for them: "
                f"{first_few(lacking, 5)}. Use the SVG figures, or install a font like Noto Sans."
            )
        # Journals refuse Type 3 fonts. SVG keeps its text, since a browser has more letters.
        with warnings.catch_warnings(), rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            drawing.savefig(file, format=kind, dpi=150, bbox_inches="tight")
        return file


FIGURES = {
    "scores": Figure("Each model's score, with its 95% interval", plotting.plot_scores),
    "confusions": Figure("The confusion matrix", plotting.plot_confusions, (4.2, 4.2)),
    "predictions": Figure("Predicted against true values", plotting.plot_predictions, (4.2, 4.2)),
    "roc": Figure("Recall against false-positive rate (ROC)", plotting.plot_catching_curves),
    "precision": Figure(
        "Precision against recall", partial(plotting.plot_catching_curves, kind="precision")
    ),
    "time": Figure("Score against fitting time", plotting.plot_accuracy_against_time),
    "learning_curves": Figure("Learning curves, with 95% intervals", plotting.plot_learning_curves),
}


def figures_of(comparison: Ranking) -> dict[str, Figure]:
    """Those of `FIGURES` for which a comparison has the data."""
    has_scores = any(result.positive_scores is not None for result in comparison.values())
    has_curves = has_scores and comparison.positive is not None
    applies = {
        "confusions": comparison.target == "class",
        "predictions": comparison.target == "number",
        "roc": has_curves,
        "precision": has_curves,
        "learning_curves": bool(comparison[comparison.best].learning_curve),
    }
    found = {
        name: figure._replace(plot=partial(figure.plot, comparison))
        for name, figure in FIGURES.items()
        if applies.get(name, True)
    }
    return found | {"scores": found["scores"]._replace(inches=plotting.scores_size(comparison))}
