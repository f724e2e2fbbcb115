"""Splits, scores, statistics and their result: functions of labels and outputs, which fit none."""

from skvision.evaluation._answer import (
    commonest_settings as commonest_settings,
    findings as findings,
    gap_of as gap_of,
    how_to_train as how_to_train,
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
from skvision.evaluation._outputs import class_scores as class_scores, places_in as places_in
from skvision.evaluation._ranking import ModelResult, Ranking as Ranking
from skvision.evaluation._scores import (
    ACCURACIES as ACCURACIES,
    TOP_5_FROM as TOP_5_FROM,
    FoldScores as FoldScores,
    Pooled as Pooled,
    Scorers as Scorers,
    Scoring as Scoring,
    Tested as Tested,
    accuracies as accuracies,
    per_class as per_class,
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
from skvision.evaluation._targets import (
    Number as Number,
    OneClass as OneClass,
    SeveralLabels as SeveralLabels,
    Target as Target,
    read_target as read_target,
    target_named as target_named,
)
from skvision.evaluation._verdict import (
    percent_or_number as percent_or_number,
    range_text as range_text,
    score_text as score_text,
    seconds_text as seconds_text,
    title_of as title_of,
)

__all__ = ["ModelResult"]
