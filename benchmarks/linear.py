"""LinearClassifier against scikit-learn: python benchmarks/linear.py FASHION_MNIST_FOLDER."""

import sys
import warnings

import numpy as np
from common import describe_machine, load_split, report, timed
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from skvision import LinearClassifier, RawPixels, nn

(images, y), (test_images, y_test) = load_split(sys.argv[1])
pixels = RawPixels().fit(images)
X, X_test = pixels.transform(images), pixels.transform(test_images)
warnings.simplefilter("ignore", ConvergenceWarning)
describe_machine()


def objective(model, alpha):
    scores = model.decision_function(X).astype(float)
    return nn.log_loss(scores, y)[0].mean() + alpha / 2 * np.square(model.coef_).sum()


alpha, peers = 1e-4, []
for threads in (1, None):  # whichever suits it better
    with threadpool_limits(threads):
        peers.append(timed(LogisticRegression(C=1 / (alpha * len(y)), max_iter=1000).fit, X, y))
peer_time, peer = min(peers, key=lambda pair: pair[0])
goal = objective(peer, alpha)
full_time, full = timed(LinearClassifier(alpha=alpha).fit, X, y)
needed = 1 + int(np.argmax(np.array(full.loss_curve_) <= goal))
seconds, model = timed(LinearClassifier(alpha=alpha, max_iter=needed).fit, X, y)
print(f"objective: {objective(model, alpha):.5f}, LogisticRegression {goal:.5f}")
print(f"with its own stopping rule: {objective(full, alpha):.5f} in {full_time:.2f} s")
report("softmax", {"skvision": seconds, "LogisticRegression": peer_time})

alpha = 1e-3
peer_time, peer = timed(LinearSVC(C=1 / (alpha * len(y))).fit, X, y)
for loss in ("hinge", "squared_hinge"):
    seconds, model = timed(LinearClassifier(loss, alpha).fit, X, y)
    print(
        f"accuracy: {model.score(X_test, y_test):.2%}, LinearSVC {peer.score(X_test, y_test):.2%}"
    )
    report(loss, {"skvision": seconds, "LinearSVC": peer_time})
