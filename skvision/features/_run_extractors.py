"""Running the frozen networks of several models once, before their folds are fitted."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sklearn.base import BaseEstimator, clone

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.store import caching, seconds_per_image
from skvision._runtime.messages import collected_messages
from skvision._runtime.pipelines import routed_steps
from skvision._runtime.types import Rows
from skvision.backbones import OutputName
from skvision.features._frozen import FrozenNetworkMixin, NetworkPass


class _Need(NamedTuple):
    """An output that a step will request from a network."""

    network_pass: NetworkPass
    output: OutputName
    column: str  # a hash of the images, if they are one of a table's columns

    @property
    def key(self) -> tuple[str, str, str]:
        """Needs that have the same key are met by the same pass."""
        return self.network_pass.key, str(self.network_pass.owner.memory), self.column


class _NetworkStep(NamedTuple):
    """A step that passes its input images directly to a frozen network."""

    step: BaseEstimator
    images: Rows
    network: str


def _network_steps(model: BaseEstimator, X: Rows) -> Iterator[_NetworkStep]:
    for step, images in routed_steps(model, X):
        holder = getattr(step, "descriptor", step)
        if isinstance(holder, FrozenNetworkMixin) and hasattr(step, "_planned_pass"):
            yield _NetworkStep(step, images, str(holder.model))


def _needs(steps: list[_NetworkStep], X: Rows) -> list[_Need]:
    # The folds raise the same errors and send the same messages, under their model's name.
    with collected_messages(hold=True), suppress(Exception):
        return [
            _Need(found[0], found[1], "" if images is X else fingerprint(found[0].image_keys))
            for step, images, _ in steps
            if (found := clone(step)._planned_pass(images))
        ]
    return []


def run_extractors(
    models: Sequence[BaseEstimator], X: Rows, also_for: Sequence[BaseEstimator] = ()
) -> dict[int, float]:
    """Run each distinct frozen network of unfitted models once, into the active cache.

    The cache receives the outputs that `models` need, and those that the models in `also_for` need
    from the same networks. Return the networks' seconds per row of `X`, by the index of each model.
    A model whose network fails is left out.
    """
    steps = [list(_network_steps(model, X)) for model in models]
    names = {step.network for own in steps for step in own}
    needs = [_needs(own, X) for own in steps]
    required = [need for own in needs for need in own]
    later = [it for model in also_for for it in _network_steps(model, X) if it.network in names]
    wanted = required + [need for step in later for need in _needs([step], X)]

    seconds = {}
    for key, network_pass in {need.key: need.network_pass for need in required}.items():
        kept = {need.output for need in wanted if need.key == key}
        with caching(network_pass.owner.memory), suppress(Exception):
            # The first of these passes fills the cache for the others.
            for output in sorted({need.output for need in required if need.key == key}):
                deque(network_pass.outputs(output, kept), maxlen=0)
            seconds[key] = seconds_per_image(network_pass.key, network_pass.image_keys, output)
    keys = [{need.key for need in own} for own in needs]
    return {
        index: sum(seconds[key] for key in own)
        for index, own in enumerate(keys)
        if own and own <= seconds.keys()
    }
