"""The kind of a model's features is read from its steps."""

import pytest
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM, MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from skvision import VLAD, PretrainedFeatures, RawPixels, make_recipe
from skvision.recipes import RECIPES, description_of, kind_of

OWN = FunctionTransformer(abs)


class ForeignNetwork(BaseEstimator):
    """A classifier of another library, which may well learn features."""


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("pixels-softmax pixels-svm polar", "raw pixels"),
        ("bovw vlad fisher patches bovw+patches", "hand-made"),
        ("mlp cnn cnn-features", "trained here"),
        ("pretrained dinov2 dinov2-regions dinov2-words fine-tuned", "pretrained"),
        ("dinov2+bovw", "hand-made + pretrained"),
        ("auto", "other"),
    ],
)
def test_the_kinds_of_the_recipes(names, kind):
    assert {kind_of(make_recipe(name)) for name in names.split()} == {kind}


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (SVC(), "other"),  # its input may be anyone's features
        (make_pipeline(RawPixels(), PCA(), SVC()), "raw pixels"),
        (make_pipeline(RawPixels(), MLPClassifier()), "trained here"),
        (make_pipeline(RawPixels(), GridSearchCV(MLPClassifier(), {})), "trained here"),
        (make_pipeline(RawPixels(), BernoulliRBM(), SVC()), "trained here"),
        (make_pipeline(RawPixels(), ForeignNetwork()), "other"),
        (GridSearchCV(make_recipe("bovw"), {"features": [VLAD()]}), "hand-made"),
        (GridSearchCV(make_recipe("bovw"), [{"features": [PretrainedFeatures()]}]), "other"),
        (make_pipeline(VLAD(), MLPClassifier()), "hand-made"),
        (make_pipeline(RawPixels(), OWN, SVC()), "other"),
        (make_pipeline(VLAD(descriptor="precomputed"), SVC()), "other"),
        (make_pipeline(OWN, PretrainedFeatures("owner/net.a_1"), SVC()), "pretrained"),
        (make_pipeline(make_union(OWN, VLAD()), SVC()), "hand-made + other"),
        (make_column_transformer((VLAD(), 0)), "hand-made"),
        (make_column_transformer((VLAD(), 0), remainder="passthrough"), "hand-made + other"),
        (GridSearchCV(CalibratedClassifierCV(make_recipe("bovw")), {}), "hand-made"),
        (
            VotingClassifier([("a", make_recipe("cnn")), ("b", make_recipe("polar"))]),
            "raw pixels + trained here",
        ),
    ],
)
def test_the_kinds_of_users_models(model, kind):
    assert kind_of(model) == kind


def test_a_grid_over_several_kinds_has_none():
    assert kind_of(make_recipe("bovw"), make_recipe("vlad")) == "hand-made"
    assert kind_of(make_recipe("bovw"), make_recipe("dinov2")) == "other"


def test_each_recipe_has_a_description_of_its_own():
    assert len({description_of(name) for name in [*RECIPES, "owner/net"]}) == len(RECIPES) + 1
    assert "bovw and dinov2" in description_of("bovw + dinov2")
