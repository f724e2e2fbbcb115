"""Folding batch normalisation into the linear layer before it, for prediction.

With constant statistics the layer is ``x * scale + shift``, which new weights and biases absorb.
"""

from sklearn.base import clone

from skvision._runtime.types import Shape
from skvision.nn import _chain
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D, Convolution
from skvision.nn._dense import Dense
from skvision.nn._layer import Arrays
from skvision.nn._normalization import BatchNorm, as_affine
from skvision.nn._pooling import MaxPool
from skvision.nn._residual import Residual


class _FoldedResidual(Residual):
    """A residual block whose branches are given outright."""

    def __init__(self, branches: dict[str, _chain.Chain]) -> None:
        super().__init__(branches["main"])
        self.branches = branches

    def _branches(self, shape: Shape) -> dict[str, _chain.Chain]:
        return self.branches


_chain.DISPOSABLE_OUTPUT.add(_FoldedResidual)


def fold(
    chain: _chain.Chain, params: Arrays, state: Arrays, shape: Shape
) -> tuple[_chain.Chain, Arrays, Arrays]:
    """Return a chain, parameters and state that predict the same with fewer layers."""
    folded: _chain.Chain = []
    params, state = dict(params), dict(state)
    for name, layer, inputs in _chain.walk(chain, shape):
        if type(layer) is Residual:
            parts = {
                branch: fold(inner, params[name][branch], state[name][branch], inputs)
                for branch, inner in layer._branches(inputs).items()
            }
            branches, params[name], state[name] = (
                {branch: part[i] for branch, part in parts.items()} for i in range(3)
            )
            layer = _FoldedResidual(branches)  # type: ignore[arg-type]
        elif type(layer) is BatchNorm and _absorb(folded, name, layer, params, state):
            continue
        folded.append((name, layer))
    return folded, params, state


def _absorb(chain: _chain.Chain, name: str, norm: BatchNorm, params: Arrays, state: Arrays) -> bool:
    """Fold `norm` into the end of the chain, if that is exact."""
    scale, shift = as_affine(**params[name], **state[name], eps=norm.eps)
    # A maximum commutes with an increasing map only.
    pooled = bool(chain) and type(chain[-1][1]) is MaxPool and bool((scale > 0).all())
    index = len(chain) - 1 - pooled
    if index < 0 or type(chain[index][1]) not in (Conv1D, Conv2D, Conv3D, Dense):
        return False
    target, layer = chain[index]
    weight, settings = params[target]["weight"], {"bias": True}
    if isinstance(layer, Convolution):
        weight, settings["whiten"] = layer.effective_weight(params[target], state[target]), False
    bias = params[target].get("bias", 0) * scale + shift
    params[target] = {"weight": weight * scale, "bias": bias.astype(weight.dtype)}
    chain[index] = target, clone(layer).set_params(**settings)
    return True
