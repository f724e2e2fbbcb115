import pickle
import threading
import zipfile

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skvision as sv
from skvision import nn
from skvision.persistence._types import PUBLIC_MODULE
from tests.persistence.make_samples import X, outputs, samples, y


class Doubler(nn.Scale):
    pass


@pytest.fixture
def path(tmp_path):
    sv.save(sv.RawPixels().fit(X), tmp_path / "model.skv")
    return tmp_path / "model.skv"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content.decode()) if name == member else content)


@pytest.mark.slow
def test_what_loads_predicts_exactly_as_what_was_saved(path):
    for name, model, data in samples():
        sv.save(model, path)
        joblib.dump(model, path.with_suffix(".joblib"))
        for copy in (
            sv.load(path),
            pickle.loads(pickle.dumps(model)),
            joblib.load(path.with_suffix(".joblib")),
        ):
            np.testing.assert_array_equal(outputs(copy, data), outputs(model, data), name)
        with zipfile.ZipFile(path) as archive:
            assert b"._" not in b"".join(
                part.split(b",")[0] for part in archive.read("schema.json").split(b'"skvision')[1:]
            )


def test_every_public_estimator_and_layer_is_listed():
    classes = {
        name: module.__name__
        for module in (sv, nn)
        for name in module.__all__
        if isinstance(getattr(module, name), type)
        and issubclass(getattr(module, name), BaseEstimator)
    }
    results = {"Comparison": "skvision", "ModelResult": "skvision"}  # in an AutoClassifier
    results["CalibratedPipeline"] = results["CalibratedRegressor"] = "skvision.inference"
    results["ScaledRidgeCV"] = "skvision.classifiers"
    assert classes | results == PUBLIC_MODULE | {"Layer": "skvision.nn"}


def test_awkward_parameters_and_searches_survive(path, tmp_path):
    words = sv.BagOfVisualWords(
        n_words=3, memory=joblib.Memory(tmp_path), random_state=np.random.RandomState(0)
    )
    model = make_pipeline(words, sv.LinearClassifier(class_weight={False: 1, True: 5}))
    search = GridSearchCV(model, {"linearclassifier__alpha": [1, 2]}, cv=2, scoring="accuracy").fit(
        X, y == "a"
    )
    sv.save(search, path)
    loaded = sv.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(X), search.predict_proba(X))
    assert (loaded.best_estimator_[1].class_weight, loaded.best_estimator_[0].memory) == (
        {False: 1, True: 5},
        None,
    )
    assert words.memory is not None


def holders_of_folders(weights, scratch):
    network = sv.PretrainedFeatures("resnet18", size=16, weights=weights, memory=str(scratch))
    plain = make_pipeline(network, sv.LinearClassifier(alpha=0.1), memory=str(scratch))
    grid = {"pretrainedfeatures__weights": (weights, str(weights))}
    descriptor = sv.PretrainedDescriptor("resnet18", size=16, weights=str(weights))
    return {
        "calibrated": sv.CalibratedClassifier(plain, max_folds=1),
        "search": GridSearchCV(plain, grid | {"memory": [joblib.Memory(scratch, verbose=0)]}, cv=2),
        "regions": sv.RegionClassifier(descriptor, alpha=1),
        "fine-tuned": sv.FineTunedClassifier(
            "resnet18", size=16, weights=weights, max_iter=1, checkpoint=scratch
        ),
    }


@pytest.mark.parametrize("name", ["calibrated", "search", "regions", "fine-tuned"])
def test_a_file_names_no_folder(name, resnet_folder, short_resnet, path, tmp_path):
    model = holders_of_folders(resnet_folder, tmp_path)[name].fit(X, y)
    sv.save(model, path)
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for folder in resnet_folder, tmp_path:
        assert not any(folder.name.encode(code) in content for code in ("utf-8", "utf-32-le"))
    np.testing.assert_array_equal(sv.load(path).predict_proba(X), model.predict_proba(X))
    assert str(resnet_folder) in repr(model.get_params())


def test_other_weights_are_not_taken_for_those_of_a_folder(resnet_folder, path):
    sv.save(sv.PretrainedFeatures("resnet18", weights=resnet_folder), path)
    with pytest.raises(FileNotFoundError, match="weights must be a folder"):
        sv.load(path).fit(X)


def test_a_union_with_pandas_output(path):
    model = sv.make_recipe("polar+pixels-svm").set_output(transform="pandas")
    model.set_params(classifier__alpha=0.01).fit(X, y)
    sv.save(model, path)
    loaded = sv.load(path)
    assert loaded[:-1].transform(X).equals(model[:-1].transform(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_unknown_types_need_the_callers_trust(path):
    rewrite(
        path,
        "schema.json",
        lambda text: text.replace('"RawPixels"', '"Popen"').replace('"skvision"', '"subprocess"'),
    )
    with pytest.raises(ValueError, match="not trusted.*subprocess.Popen"):
        sv.load(path)
    sv.save(sv.CNNClassifier([Doubler(2)], max_iter=1).fit(X, y), path)
    with pytest.raises(ValueError, match="Doubler"):
        sv.load(path)
    assert sv.load(path, trusted=[Doubler]).layers[0].factor == 2


def test_damaged_and_newer_files(path):
    content = path.read_bytes()
    for bad in (b"", content[:500], content[:-900] + bytes(9) + content[-891:], pickle.dumps(1)):
        path.write_bytes(bad)
        with pytest.raises(ValueError, match="model.skv is damaged"):
            sv.load(path)
    path.write_bytes(content)
    rewrite(path, "schema.json", lambda text: "{}")
    with pytest.raises(ValueError, match="Cannot load"):
        sv.load(path)
    rewrite(path, "skvision.json", lambda text: '{"format": 99}')
    with pytest.raises(ValueError, match="newer"):
        sv.load(path)


def test_a_failed_save_leaves_the_old_file(path):
    content = path.read_bytes()
    for model in (
        FunctionTransformer(lambda x: x),
        FunctionTransformer(kw_args={"a": threading.Lock()}),
        "model",
    ):
        with pytest.raises(ValueError, match="saved|takes an estimator"):
            sv.save(model, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (content, [path])
