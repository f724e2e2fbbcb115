"""Running the frozen networks of some models ahead of their folds."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sklearn.base import BaseEstimator, clone

from skvision._runtime.cache.store import caching, seconds_per_image
from skvision._runtime.messages import collected_messages
from skvision._runtime.pipelines import leading_steps
from skvision.backbones import OutputName
from skvision.features._frozen import FrozenNetworkMixin, NetworkPass
from skvision.images import ImageBatch


class _Need(NamedTuple):
    """An output that a step will ask a network for."""

    network_pass: NetworkPass
    output: OutputName

    @property
    def key(self) -> tuple[str, str]:
        """Needs with one key are met by one pass."""
        return self.network_pass.key, str(self.network_pass.owner.memory)


def _network_steps(model: BaseEstimator) -> Iterator[tuple[BaseEstimator, str]]:
    """The steps that give a model's images to a frozen network as they are, and its name."""
    for step in leading_steps(model):
        holder = getattr(step, "descriptor", step)
        if isinstance(holder, FrozenNetworkMixin) and hasattr(step, "_planned_pass"):
            yield step, str(holder.model)


def _needs(steps: list[BaseEstimator], X: ImageBatch) -> list[_Need]:
    # The folds raise the same errors and send the same messages, under their model's name.
    with collected_messages(hold=True), suppress(Exception):
        return [_Need(*found) for step in steps if (found := clone(step)._planned_pass(X))]
    return []


def run_extractors(
    models: Sequence[BaseEstimator], X: ImageBatch, also_for: Sequence[BaseEstimator] = ()
) -> dict[int, float]:
    """Run each distinct frozen network of unfitted models once, into the active cache.

    Only the outputs that `models` need are kept, and those that the models in `also_for` need from
    the same networks. For the index of each model whose networks ran, return the seconds that they
    take for an image. A model whose network fails is left out.
    """
    names = {name for model in models for _, name in _network_steps(model)}
    needs = [_needs([step for step, _ in _network_steps(model)], X) for model in models]
    required = [need for own in needs for need in own]
    later = [step for model in also_for for step, name in _network_steps(model) if name in names]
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
