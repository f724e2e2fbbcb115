"""Splits, scores, statistics and their result: functions of labels and outputs, which fit none."""

from skvision.evaluation._answer import (
    commonest_settings as commonest_settings,
    findings as findings,
    gap_of as gap_of,
    how_to_train as how_to_train,
    is_at_chance as is_at_chance,
    is_significant as is_significant,
    seconds_of as seconds_of,
)
from skvision.evaluation._confusions import Confusions as Confusions
from skvision.evaluation._data import (
    Independent as Independent,
    Labelled as Labelled,
    Positive as Positive,
    TestSet as TestSet,
    checked_groups as checked_groups,
    held_out_set as held_out_set,
    marked as marked,
    picture_columns as picture_columns,
    pictures_in as pictures_in,
    positive_classes as positive_classes,
    training_set as training_set,
)
from skvision.evaluation._layout import (
    FoldResult as FoldResult,
    Layout as Layout,
    ranking_score as ranking_score,
)
from skvision.evaluation._one_model import score_intervals as score_intervals
from skvision.evaluation._outputs import class_scores as class_scores, places_in as places_in
from skvision.evaluation._privacy import path_shortener as path_shortener
from skvision.evaluation._ranking import ModelResult, Ranking as Ranking
from skvision.evaluation._scorers import (
    FoldScores as FoldScores,
    Scorers as Scorers,
    Scoring as Scoring,
    is_loss as is_loss,
    rank_key as rank_key,
)
from skvision.evaluation._scores import (
    TOP_5_FROM as TOP_5_FROM,
    Pooled as Pooled,
    Tested as Tested,
)
from skvision.evaluation._splits import (
    Folds as Folds,
    NoFolds as NoFolds,
    Split as Split,
    enough_folds as enough_folds,
    given_splits as given_splits,
    is_count as is_count,
    numbered as numbered,
    own_splits as own_splits,
    places_in_class as places_in_class,
    rarest_stratum as rarest_stratum,
    sample_rows as sample_rows,
    stratified as stratified,
    subsample as subsample,
    warn_of_untrained_classes as warn_of_untrained_classes,
)
from skvision.evaluation._summary import (
    Curve as Curve,
    is_clearly_behind as is_clearly_behind,
    rank_models as rank_models,
)
from skvision.evaluation._verdict import (
    percent_or_number as percent_or_number,
    range_text as range_text,
    score_text as score_text,
    seconds_text as seconds_text,
    title_of as title_of,
)
from skvision.evaluation.targets._base import Target as Target
from skvision.evaluation.targets._number import Number as Number
from skvision.evaluation.targets._one_class import (
    ACCURACIES as ACCURACIES,
    OneClass as OneClass,
    accuracies as accuracies,
)
from skvision.evaluation.targets._reading import (
    read_target as read_target,
    target_named as target_named,
)
from skvision.evaluation.targets._several_labels import (
    SeveralLabels as SeveralLabels,
    label_probabilities as label_probabilities,
)

__all__ = ["ModelResult"]
