"""The one cache: what it keeps, what it drops, and what it survives."""

import os
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import skvision as sv
from skvision._runtime.cache.keys import key_of
from skvision._runtime.cache.store import Cache, cached, caching, fit_once, once_per_image
from skvision._runtime.clock import add_cached_time, stopwatch
from skvision._runtime.messages import collected_messages


def keep(memory, key, value):
    """What the cache has under this key; or else this value, which it then keeps."""
    return cached(lambda: key_of(key), lambda: value, memory)


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [flipped, lambda content: content[:50], lambda content: b""])
@pytest.mark.parametrize("as_memory", [str, lambda path: joblib.Memory(path, compress=True)])
def test_a_damaged_cache_is_recomputed_with_one_line(tmp_path, damage, as_memory, notes):
    memory = as_memory(tmp_path)
    for key in "ab":
        keep(memory, key, np.arange(1000))
    for entry in tmp_path.rglob("output.pkl"):
        entry.write_bytes(damage(entry.read_bytes()))
    with collected_messages():
        assert [keep(memory, key, value) for value in (1, 2) for key in "ab"] == [1] * 4
    assert notes().count(str(tmp_path)) == 1


def test_what_a_full_disk_refuses_is_still_shared_within_the_call(tmp_path, notes):
    (tmp_path / "joblib").touch()
    with caching(tmp_path):
        assert [keep(None, "key", value) for value in (7, 8)] == [7, 7]
    assert (keep(None, "key", 9), "not kept in the cache" in notes()) == (9, True)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_the_cache_is_closed_to_other_users_even_if_it_was_open(tmp_path):
    (root := tmp_path / "joblib/skvision").mkdir(0o755, parents=True)
    keep(tmp_path, "key", 1)
    assert root.stat().st_mode & 0o077 == 0


def test_joblibs_memory_keeps_its_meaning(tmp_path):
    memory = joblib.Memory(tmp_path, mmap_mode="r", verbose=0)
    keep(memory, "key", np.ones(9))
    assert isinstance(keep(memory, "key", None), np.memmap)
    memory.reduce_size(items_limit=0)
    assert keep(memory, "key", 2) == 2
    memory.clear(warn=False)
    assert keep(memory, "key", 3) == 3
    assert keep(joblib.Memory(None), "key", 4) == 4


def test_another_kind_of_memory_is_refused(tmp_path):
    class Wrapper:
        cache = joblib.Memory(tmp_path, verbose=0).cache

    with pytest.raises(ValueError, match="memory must be"):
        keep(Wrapper(), "key", 1)


def test_a_small_cache_loses_nothing_that_the_call_has_used(tmp_path, monkeypatch):
    monkeypatch.setenv("SKVISION_CACHE_GB", "0.001")
    with caching(tmp_path):
        for value in 1, 2:
            found = [keep(None, key, np.full(100_000, value, np.uint8))[0] for key in range(30)]
            assert found == [1] * 30
    assert bytes_in(tmp_path) <= 1.2e6


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_past_its_limit_it_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("SKVISION_CACHE_GB", "0.001")
    for number in range(30):
        for entry in tmp_path.rglob("output.pkl"):  # file times may be coarse
            os.utime(entry, (entry.stat().st_mtime - 10,) * 2)
        keep(tmp_path, number, np.full(100_000, number, np.uint8))
        assert keep(tmp_path, 0, None) is not None
        assert bytes_in(tmp_path) <= 1e6
    assert [keep(tmp_path, number, None) is None for number in (29, 28, 1)] == [False, False, True]
    monkeypatch.setenv("SKVISION_CACHE_GB", "lots")
    with pytest.raises(ValueError, match="SKVISION_CACHE_GB"):
        keep(tmp_path, 0, None)


@pytest.mark.filterwarnings("error")
def test_writers_readers_and_clearing_may_overlap(tmp_path, monkeypatch):
    monkeypatch.setenv("SKVISION_CACHE_GB", "0.0003")
    keys = np.random.default_rng(0).integers(12, size=300).tolist()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda key: keep(tmp_path, key, np.full(30_000, key, np.uint8)), keys)
        assert [set(values.tolist()) for values in found] == [{key} for key in keys]


def test_each_images_regions_are_computed_once_and_read_in_chunks(tmp_path):
    asked = []

    def chunks(images):
        def compute(indices):
            asked.append([images[index] for index in indices])
            return [np.full((len(images[index]), 4), index, np.float16) for index in indices]

        return once_per_image("network", images, compute, 2, tmp_path)

    first = chunks(["a", "bb", "a", "ccc"])
    assert ([it.shape for it in next(first)], asked) == ([(1, 4), (2, 4)], [["a", "bb"]])
    assert [it[0, 0] for it in next(first)] == [0, 3]
    assert [len(it) for chunk in chunks(["ccc", "dddd", "a"]) for it in chunk] == [3, 4, 1]
    assert asked == [["a", "bb"], ["ccc"], ["dddd"]]


def test_reused_work_is_charged_again(tmp_path):
    for _ in range(2):
        with stopwatch() as watch:
            cached(lambda: key_of("slow"), lambda: add_cached_time(1000), tmp_path)
        assert 1000 <= watch.seconds < 1500


def test_a_fit_is_reused_within_the_call_alone_and_warns_again(digits, tmp_path):
    with caching(tmp_path) as cache:
        for n_jobs in 1, 1, 2:
            with pytest.warns(ConvergenceWarning):
                fitted = fit_once(sv.LinearClassifier(max_iter=1, n_jobs=n_jobs), *digits)
            assert fitted.n_jobs == n_jobs
        assert len(list(Path(cache.folders[-1].root).rglob("output.pkl"))) == 2
    assert not list(tmp_path.rglob("output.pkl"))


def test_carried_outputs_reach_a_worker_without_the_disk():
    with caching(Cache(carried={})) as cache:
        list(once_per_image("network", ["a", "b"], lambda indices: indices, 2))
        sent = pickle.dumps(cache)
    with caching(pickle.loads(sent)):
        assert list(once_per_image("network", ["b", "a"], None, 2)) == [[1, 0]]
    assert b"pathlib" not in sent


def test_an_edited_file_under_the_home_folder_gets_no_old_score(folder, tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    files = sorted(shutil.copytree(folder, tmp_path / "data").glob("*/*.png"))
    X, y = [f"~/{it.relative_to(tmp_path)}" for it in files], [it.parent.name for it in files]
    settings = {"cv": 2, "duplicates": "ignore", "memory": tmp_path / "cache", "n_jobs": 1}
    assert sv.compare(["polar"], X, y, **settings)["polar"].accuracy > 0.9
    for file in files[1:]:
        shutil.copy(files[0], file)
    assert sv.compare(["polar"], X, y, **settings)["polar"].accuracy < 0.5


@pytest.mark.slow
def test_edited_weights_in_a_grid_get_no_old_score(striped, resnet_folder, short_resnet, tmp_path):
    from safetensors.numpy import load_file, save_file

    weights = shutil.copytree(resnet_folder, tmp_path / "weights")
    model = sv.make_recipe("pretrained").set_params(features__size=32)
    grids = {"m": {"weights": [str(weights)]}}
    settings = {"cv": 2, "param_grids": grids, "memory": tmp_path / "cache", "n_jobs": 1}
    tensors = load_file(weights / "model.safetensors")
    tensors = {name: it for name, it in tensors.items() if not re.match("layer[234]", name)}
    scores = []
    for factor in 1, 0:
        edited = tensors | {"conv1.weight": factor * tensors["conv1.weight"]}
        save_file(edited, weights / "model.safetensors")
        scores.append(sv.compare({"m": model}, *striped, **settings)["m"].accuracy)
    assert scores[0] > 0.8 > 0.5 > scores[1]
