import pickle
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import skvision as sv
from skvision._runtime import formats
from skvision._runtime.pipelines import estimators_in

FIRST = Path(__file__).with_name("format1")


def test_old_files_and_pickles_are_migrated_once(monkeypatch, tmp_path):
    def count(state):
        state["migrations"] = state.get("migrations", 0) + 1

    monkeypatch.setitem(formats.MIGRATIONS[0][1], "BaseClassifier", count)
    for model in sv.load(FIRST / "mlp.skv"), pickle.loads((FIRST / "mlp.pickle").read_bytes()):
        sv.save(pickle.loads(pickle.dumps(model)), tmp_path / "again.skv")
        assert sv.load(tmp_path / "again.skv").migrations == 1
    assert not hasattr(sv.load(FIRST / "pixels.skv"), "migrations")


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "FORMAT", formats.FORMAT + 1)
        later = pickle.dumps(sv.RawPixels())
    with pytest.raises(ValueError, match="RawPixels has format version .* Upgrade"):
        pickle.loads(later)


def test_all_that_can_be_saved_records_its_format():
    public = [getattr(module, name) for module in (sv, sv.nn) for name in module.__all__]
    classes = [cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)]
    assert len(classes) > 30
    assert all(issubclass(cls, formats.StoredEstimator) for cls in classes)


def test_state_that_lost_its_version_is_left_as_it_is():
    from tests.persistence.make_samples import samples

    models = [model for _, model, _ in samples()] + [sv.PretrainedFeatures(size=64)]
    for estimator in estimators_in(models):
        if isinstance(estimator, formats.StoredEstimator):
            opened = object.__new__(type(estimator))
            opened.__setstate__(vars(estimator))
            assert vars(opened).keys() == vars(estimator).keys()
            assert all(value is vars(opened)[name] for name, value in vars(estimator).items())
