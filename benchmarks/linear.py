"""The linear classifier: python benchmarks/linear.py [FASHION_MNIST_FOLDER].

It times the recipes' head on many small classes, and with a folder races scikit-learn too.
"""

import sys
import warnings
from functools import partial

import numpy as np
from common import describe_machine, load_split, race, report, timed
from sklearn.base import clone
from sklearn.datasets import load_sample_images
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from skvision import LinearClassifier, RawPixels, make_recipe, nn


def many_classes(classes=500):
    """A class is a place in a photo, and its images are shifted by up to 8 pixels."""
    rng, photos = np.random.default_rng(0), load_sample_images().images
    places = [
        (p, top, left) for p in photos for top in range(0, 384, 24) for left in range(0, 600, 24)
    ]
    chosen = [places[index] for index in rng.permutation(len(places))[:classes]]
    crops = [
        photo[top + down :, left + across :][:32, :32]
        for shifts in rng.integers(9, size=(3, classes, 2))
        for (photo, top, left), (down, across) in zip(chosen, shifts, strict=True)
    ]
    images, y = np.array(crops), np.arange(3 * classes) % classes
    train, test = slice(2 * classes), slice(2 * classes, None)
    encoder, head = make_recipe("bovw")
    X = encoder.fit(images[train]).transform(images)
    heads = {"the recipes' head": head, "softmax": clone(head).set_params(loss="log_loss")}
    seconds = race({name: partial(it.fit, X[train], y[train]) for name, it in heads.items()}, 1)
    scores = (f"{name} {it.score(X[test], y[test]):.1%}" for name, it in heads.items())
    print(f"accuracy: {', '.join(scores)}")
    report(f"{classes} classes of 2 images", seconds)


def softmax(X, y, alpha=1e-4):
    def objective(model):
        scores = model.decision_function(X).astype(float)
        return nn.log_loss(scores, y)[0].mean() + alpha / 2 * np.square(model.coef_).sum()

    peers = []
    for threads in (1, None):  # whichever suits it better
        with threadpool_limits(threads):
            peers.append(timed(LogisticRegression(C=1 / (alpha * len(y)), max_iter=1000).fit, X, y))
    peer_time, peer = min(peers, key=lambda pair: pair[0])
    seconds, model = timed(LinearClassifier(alpha=alpha).fit, X, y)
    report("softmax, a plain fit", {"skvision": seconds, "LogisticRegression": peer_time})
    print(f"objective: {objective(model):.5f}, LogisticRegression {objective(peer):.5f}")
    (as_low,) = np.nonzero(np.array(model.loss_curve_) <= objective(peer))
    if len(as_low):
        seconds, _ = timed(LinearClassifier(alpha=alpha, max_iter=1 + int(as_low[0])).fit, X, y)
        title = "stopped in hindsight at the same objective"
        report(title, {"skvision": seconds, "LogisticRegression": peer_time})


def hinges(X, y, X_test, y_test, alpha=1e-3):
    peer_time, peer = timed(LinearSVC(C=1 / (alpha * len(y))).fit, X, y)
    for loss in ("hinge", "squared_hinge"):
        seconds, model = timed(LinearClassifier(loss, alpha).fit, X, y)
        ours, theirs = model.score(X_test, y_test), peer.score(X_test, y_test)
        print(f"accuracy: {ours:.2%}, LinearSVC {theirs:.2%}")
        report(loss, {"skvision": seconds, "LinearSVC": peer_time})


if __name__ == "__main__":
    describe_machine()
    many_classes()
    if len(sys.argv) > 1:
        warnings.simplefilter("ignore", ConvergenceWarning)
        (images, y), (test_images, y_test) = load_split(sys.argv[1])
        pixels = RawPixels().fit(images)
        X = pixels.transform(images)
        softmax(X, y)
        hinges(X, y, pixels.transform(test_images), y_test)
