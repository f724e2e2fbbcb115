from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, StandardScaler

from skvision._runtime.pipelines import estimators_in, steps_of


def test_steps_are_the_fitted_ones_and_estimators_are_all():
    template = make_pipeline(make_union(StandardScaler(), Normalizer()), DummyClassifier())
    search = GridSearchCV(template, {}, cv=2).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    steps = steps_of(search)
    assert list(map(type, steps)) == [StandardScaler, Normalizer, DummyClassifier]
    assert steps[-1] is search.best_estimator_[-1]
    steps[-1].owner_ = search
    assert {*steps, template[-1], search} <= set(estimators_in(search))
