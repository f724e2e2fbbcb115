"""Descriptors and encoders against their peers: python benchmarks/features.py SCENES_FOLDER."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from common import compile_kernels, describe_machine, race, report, timed
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from skvision import BagOfVisualWords, DenseSIFT, FisherVector, make_recipe
from skvision.datasets import load_image_folder
from skvision.images import read_image

sys.path.append(str(Path(__file__).parents[1]))
from tests import vlfeat

X, y = load_image_folder(Path(sys.argv[1]) / "train", return_X_y=True)
images = [read_image(path) for path in X[y == "Coast"][:60]]  # all are 256x256
describe_machine()
compile_kernels()


def dense_sift():
    ours = DenseSIFT(4, 4, root=False, smoothing=0).fit(images)
    floats = [image / np.float32(255) for image in images]
    theirs, opencv = vlfeat.dense_sift(images[0].shape, 4, 4), cv2.SIFT.create()
    centres = ours.describe(images[0])[1] * 256 - 0.5
    keypoints = [cv2.KeyPoint(column, row, 8 / 3) for row, column in centres]  # bins of 4 pixels
    contenders = {
        "skvision": lambda: [len(ours.describe(image)) for image in images],
        "VLFeat": lambda: [len(theirs(image)) for image in floats],
        "OpenCV": lambda: [len(opencv.compute(image, keypoints)) for image in images],
    }
    report("dense SIFT, one thread", race(contenders), len(images))


def fisher_encoding():
    sift = DenseSIFT(4, 4).fit(images)
    sets = [np.ascontiguousarray(sift.describe(image)[0][:, :64]) for image in images[:30]]
    ours = FisherVector("precomputed", 128, pca_dims=None, n_jobs=1, random_state=0).fit(sets)
    arrays = ours.codebook_, ours.variances_, ours.weights_
    mixture = GaussianMixture(128, covariance_type="diag")
    mixture.means_, mixture.covariances_, mixture.weights_ = arrays
    mixture.precisions_cholesky_ = ours.variances_**-0.5
    contenders = {
        "skvision": lambda: ours.transform(sets),
        "VLFeat": lambda: [vlfeat.fisher(found, *arrays) for found in sets],
        "VLFeat, approximate": lambda: [vlfeat.fisher(found, *arrays, flags=7) for found in sets],
        "scikit-image": lambda: [fisher_vector(found, mixture, improved=True) for found in sets],
    }
    report("Fisher encoding, one thread", race(contenders), len(sets))


def workers():
    words = BagOfVisualWords(random_state=0).fit(X[::10])
    contenders = {
        f"n_jobs={n}": lambda n=n: words.set_params(n_jobs=n).transform(X[::6]) for n in (2, 1)
    }
    report("transform", race(contenders, rounds=2), len(X[::6]))


def search():
    def run(alphas):
        with TemporaryDirectory() as cache:
            model = make_recipe("bovw").set_params(features__memory=cache)
            GridSearchCV(model, {"classifier__alpha": alphas}, cv=3).fit(X[::3], y[::3])

    seconds = {"one alpha": timed(run, [1e-4])[0], "twelve": timed(run, np.logspace(-6, -1, 12))[0]}
    report("search from a cold cache, 500 images", seconds)


cv2.setNumThreads(1)
with threadpool_limits(1):
    dense_sift()
    fisher_encoding()
workers()
search()
