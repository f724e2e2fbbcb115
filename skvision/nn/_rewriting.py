"""Rewriting a chain of layers into fused steps that compute the same result faster.

This is the one place that folds, reorders and fuses, and it runs once for a network. Only the
built-in classes themselves are touched: a subclass may compute something else.
"""

from functools import partial

from sklearn.base import clone

from skvision._runtime.types import Array, Shape
from skvision.nn._activations import GELU, Dropout, ReLU
from skvision.nn._attention import SelfAttention
from skvision.nn._backends.passes import as_affine, no_backward
from skvision.nn._backends.protocol import Normalization, Result
from skvision.nn._chain import Chain, LayerStep, LayerSteps, as_step, walk
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D, Convolution
from skvision.nn._dense import Dense, Flatten
from skvision.nn._layer import Context, Layer
from skvision.nn._normalization import BatchNorm, LayerNorm, Standardize
from skvision.nn._pooling import MaxPool
from skvision.nn._residual import Residual, add_branches
from skvision.nn._trees import Arrays

_LINEAR = (Conv1D, Conv2D, Conv3D, Dense)
# These return a new array and do not look at it again, so an activation may overwrite it.
_DISPOSABLE_OUTPUT = (*_LINEAR, MaxPool, Residual)


def rewrite(
    chain: Chain, params: Arrays, state: Arrays, shape: Shape, frozen: bool
) -> tuple[LayerSteps, Arrays, Arrays]:
    """Return the steps, parameters and state. `frozen` promises that they will not be trained.

    A fused step has the name of its layer with parameters.
    """
    params, state = dict(params), dict(state)
    if frozen:
        chain = _fold_normalization(chain, params, state)
    waiting = [it for it in walk(_pool_before_relu(chain), shape) if not _does_nothing(*it[1:])]
    steps: LayerSteps = []
    disposable = False
    while waiting:
        name, layer, inputs = waiting.pop(0)
        step: LayerStep
        relu = False  # whether a residual block has absorbed the ReLU after it
        if type(layer) is BatchNorm:
            window = None
            if waiting and type(pool := waiting[0][1]) is MaxPool:
                window = pool._window(len(inputs) - 1)
                del waiting[0]
            settings = Normalization(float(layer.momentum), layer.eps, window, _take_relu(waiting))
            step = partial(_normalize, settings)
        elif isinstance(layer, Residual) and _inherits_arithmetic(type(layer)):
            branches, old_params, old_state = {}, params[name], state[name]
            params[name], state[name] = {}, {}
            for branch, inner in layer._branches(inputs).items():
                branches[branch], params[name][branch], state[name][branch] = rewrite(
                    inner, old_params[branch], old_state[branch], inputs, frozen
                )
            relu = _take_relu(waiting)
            step = partial(add_branches, branches, relu=relu)
        elif frozen and type(layer) is SelfAttention:
            step = partial(_attend, layer.heads)
        elif frozen and type(layer) is LayerNorm:
            step = partial(_layer_norm, float(layer.eps))
        elif frozen and type(layer) is GELU and disposable:
            step = _gelu
        elif type(layer) is ReLU:
            step = partial(_relu, disposable)
        else:
            step = {Dense: _dense, Standardize: _standardize}.get(type(layer)) or as_step(layer)
        steps.append((name, step))
        disposable = type(layer) in _DISPOSABLE_OUTPUT and not relu
    return steps, params, state


def _does_nothing(layer: Layer, inputs: Shape) -> bool:
    is_flat = type(layer) is Flatten and len(inputs) == 1
    return is_flat or (type(layer) is Dropout and not layer.rate)


def _take_relu(waiting: list[tuple[str, Layer, Shape]]) -> bool:
    """If the next layer is a ReLU, remove it, so that the present step can do its work."""
    found = bool(waiting) and type(waiting[0][1]) is ReLU
    if found:
        del waiting[0]
    return found


def _inherits_arithmetic(block: type[Residual]) -> bool:
    """Whether a subclass keeps the forward and backward passes of `Residual`, as most do."""
    return block.forward is Residual.forward and block.backward is Residual.backward


def _pool_before_relu(chain: Chain) -> Chain:
    """The two commute, and after pooling the ReLU has less to do."""
    chain = list(chain)
    for i in range(len(chain) - 1):
        if type(chain[i][1]) is ReLU and type(chain[i + 1][1]) is MaxPool:
            chain[i], chain[i + 1] = chain[i + 1], chain[i]
    return chain


def _fold_normalization(chain: Chain, params: Arrays, state: Arrays) -> Chain:
    """Drop each `BatchNorm` that the linear layer before it can absorb, changing `params`.

    With constant statistics the layer is ``x * scale + shift``: new weights and a new bias.
    """
    folded: Chain = []
    for name, layer in chain:
        if type(layer) is BatchNorm and folded:
            scale, shift = as_affine(**params[name], **state[name], eps=layer.eps)
            # A maximum commutes with an increasing map only.
            across_pool = len(folded) > 1 and type(folded[-1][1]) is MaxPool and (scale > 0).all()
            index = -2 if across_pool else -1
            target, linear = folded[index]
            if type(linear) in _LINEAR:
                weight, settings = params[target]["weight"], {"bias": True}
                if isinstance(linear, Convolution):
                    weight = linear.effective_weight(params[target], state[target])
                    settings["whiten"] = False
                bias = params[target].get("bias", 0) * scale + shift
                params[target] = {"weight": weight * scale, "bias": bias.astype(weight.dtype)}
                folded[index] = target, clone(linear).set_params(**settings)
                continue
        folded.append((name, layer))
    return folded


def _normalize(
    settings: Normalization, x: Array, params: Arrays, state: Arrays, context: Context
) -> Result:
    return context._backend.normalize_pool_activate(x, params, state, settings, context)


def _relu(in_place: bool, x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
    return context._backend.relu(x, in_place, context)


def _dense(x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
    if "integers" in params:
        rows = context._backend.integer_dense(x.reshape(-1, x.shape[-1]), params, context)
        return rows.reshape(*x.shape[:-1], -1), no_backward
    return context._backend.dense(x, params["weight"], params.get("bias"), context)


def _standardize(x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
    return context._backend.standardize(x, state["mean"], state["scale"], context)


def _layer_norm(eps: float, x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
    y = context._backend.layer_norm(x, params["gamma"], params["beta"], eps, context)
    return y, no_backward


def _gelu(x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
    return context._backend.gelu(x), no_backward


def _attend(heads: int, x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
    projections, _ = _dense(x, params["qkv"], {}, context)
    gathered = context._backend.attend(projections, heads, context)
    return _dense(gathered, params["output"], {}, context)[0], no_backward
