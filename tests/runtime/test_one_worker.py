import pytest
from joblib import parallel_config

from skvision._runtime.parallel.threads import parallel_map


@pytest.mark.slow
def test_work_is_spread_on_a_cluster_of_one_thread():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=False, **settings), parallel_config("dask", n_jobs=-1):
        assert list(parallel_map(abs, [(-1,), (-2,)], 2, None)) == [1, 2]
