"""Places and values that a file could lose in silence."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

import skvision as sv


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_a_model_may_be_saved_to_a_device_or_a_pipe(tmp_path):
    sv.save(sv.RawPixels(7), os.devnull)
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as reader:
        content = reader.submit((tmp_path / "pipe").read_bytes)
        sv.save(sv.RawPixels(7), tmp_path / "pipe")
    (tmp_path / "model.skv").write_bytes(content.result())
    assert sv.load(tmp_path / "model.skv").size == 7


def test_true_and_false_stay_apart_as_keys_at_any_depth(tmp_path):
    weights = {True: 3, False: 1}
    search = GridSearchCV(sv.LinearClassifier(alpha=0.1), {"class_weight": [weights]}, cv=2)
    sv.save(search.fit(np.eye(4), [True, False] * 2), tmp_path / "model.skv")
    loaded = sv.load(tmp_path / "model.skv")
    assert loaded.param_grid == {"class_weight": [weights]}
    assert loaded.best_params_ == loaded.cv_results_["params"][0] == {"class_weight": weights}
    assert loaded.cv_results_["param_class_weight"][0] == weights
    assert [type(key) for key in weights] == [bool, bool]
