import copy
import pickle

import pytest


@pytest.fixture
def as_fitted_in():
    """Turn a fitted transformer into what format 1 or 3 would have stored, and open that."""

    def opened(version, model):
        state = copy.deepcopy(model.__getstate__()) | {"_format": version}
        del state["_reading"]["format"], state["_trained_on"]["reach"]
        state["_reading"]["is_format_1"] = False
        if version == 1:
            for name in ("_reading", "_trained_on", "uint16_range_", "_training_sizes"):
                del state[name]
        old = object.__new__(type(model))
        old.__setstate__(state)
        return pickle.loads(pickle.dumps(old))

    return opened
