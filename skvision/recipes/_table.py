"""The recipes. Estimators are given by name, so that reading this table imports none of them."""

from typing import NamedTuple


class Step:
    """The name of one of skvision's estimators, and its parameters, which may be steps too."""

    def __init__(self, kind: str, **parameters: object) -> None:
        self.kind, self.parameters = kind, parameters


class Recipe(NamedTuple):
    """A feature extractor (if any), a classifier, and the recipe's place in a comparison."""

    features: Step | None
    classifier: Step
    priority: int = 5  # lower numbers run first; a user's own model has the default
    substitute: str | None = None  # what "auto" tries if there is no time for this recipe
    description: str = ""  # one line, for the report
    # For forecasts: CPU seconds for five folds of 300 photos, given the earlier models' work.
    cost: float = 20
    may_stop: bool = False  # whether it is stopped when clearly behind, unless the user named it


_PIXELS = Step("RawPixels", size="auto")
# A fourth scale sees whole parts of an object. On training images of Caltech-101 and 15 Scenes it
# gained 2.9 and 0.7 points for Fisher vectors.
_SIFT = Step("DenseSIFT", bin_sizes="wide", smoothing=0.1)
# Whitening keeps a few strong directions from deciding every word, which gained 2 to 5 points. Soft
# assignment with max pooling lost 6 on steel, since word frequencies are what identify a texture.
_SIFT_WORDS = Step("BagOfVisualWords", descriptor=_SIFT, pca_dims=64, pca_whiten=True)
# On three training sets, max pooling on two levels beat sum pooling on one by 1.5 to 2 points.
_PATCH_WORDS = Step(
    "BagOfVisualWords",
    descriptor=Step("Patches"),
    n_words=600,
    pyramid_levels=2,
    assignment="triangle",
    pooling="max",
)
_FISHER = Step("FisherVector", descriptor=_SIFT, add_color=True)
_TOKENS = Step("PretrainedDescriptor", model="dinov2-small")
_TOKEN_WORDS = Step("VLAD", descriptor=_TOKENS, n_words=32, pca_dims=None, coordinates=False)
_CNN = Step("CNNClassifier", size="auto", augment="auto", remove_prior=True)
_SOFTMAX = Step("LinearClassifier", alpha="auto", remove_prior=True)
_SVM = Step("LinearClassifier", loss="hinge", alpha="auto", remove_prior=True)
# With many features and few images, this loss beats the softmax by up to four points.
HEAD = Step("LinearClassifier", loss="squared_hinge", alpha="auto", remove_prior=True)


def _dinov2(substitute: str | None, how: str = "", **settings: object) -> Recipe:
    features = Step("PretrainedFeatures", model="dinov2-small", **settings)
    description = f"A linear classifier on the features of the pretrained DINOv2-small{how}."
    return Recipe(
        features, HEAD, priority=2, cost=80, substitute=substitute, description=description
    )


# Under a time limit a quick baseline runs first, so that there is always a result, and then a
# hand-made recipe, so that no pretrained network can take its time. The recipes that most often win
# follow, and those that train a network run last, since they take longest.
RECIPES = {
    "pixels-softmax": Recipe(
        _PIXELS,
        _SOFTMAX,
        priority=0,
        cost=5,
        description="Softmax regression on the pixels of a small copy of each image.",
    ),
    "pixels-svm": Recipe(
        _PIXELS,
        _SVM,
        priority=6,
        cost=5,
        description="A linear SVM on the pixels of a small copy of each image.",
    ),
    "polar": Recipe(
        Step("PolarWarp", size="auto"),
        _SOFTMAX,
        priority=6,
        cost=5,
        description="Softmax regression on the pixels, resampled in polar coordinates.",
    ),
    "bovw": Recipe(
        _SIFT_WORDS,
        HEAD,
        priority=1,
        cost=40,
        description="A bag of visual words: histograms of clustered dense SIFT descriptors.",
    ),
    "vlad": Recipe(
        Step("VLAD"),
        HEAD,
        cost=30,
        description="VLAD: how dense SIFT descriptors differ from their nearest visual words.",
    ),
    "fisher": Recipe(
        _FISHER,
        HEAD,
        priority=4,
        cost=35,
        description="Fisher vectors of dense SIFT and colour, under a Gaussian mixture.",
    ),
    "patches": Recipe(
        _PATCH_WORDS,
        HEAD,
        cost=60,
        description="A bag of visual words made from small patches of pixels.",
    ),
    "mlp": Recipe(
        _PIXELS,
        Step("MLPClassifier", remove_prior=True),
        priority=7,
        cost=30,
        description="A multilayer perceptron, trained from scratch on the pixels.",
    ),
    "cnn": Recipe(
        None,
        _CNN,
        priority=8,
        cost=400,
        may_stop=True,
        description="A small convolutional network, trained from scratch on these images.",
    ),
    "cnn-features": Recipe(
        _CNN,
        HEAD,
        priority=8,
        cost=20,
        may_stop=True,
        description="A linear classifier on the features of a CNN trained on these images.",
    ),
    "pretrained": Recipe(
        # Statistics gained about three points over the mean, on the training images of five sets.
        Step("PretrainedFeatures", pooling="statistics"),
        HEAD,
        priority=4,
        cost=20,
        description="A linear classifier on the features of ResNet-18, pretrained on ImageNet.",
    ),
    "dinov2": _dinov2("dinov2 in 8 bits"),
    "dinov2-regions": Recipe(
        None,
        Step("RegionClassifier", descriptor=_TOKENS, statistics=True),
        priority=3,
        cost=45,
        description="A classifier that scores each region of an image by its DINOv2 features.",
    ),
    "dinov2-words": Recipe(
        _TOKEN_WORDS,
        HEAD,
        cost=45,
        description="VLAD on the pretrained DINOv2's features of each region.",
    ),
    "fine-tuned": Recipe(
        None,
        Step("FineTunedClassifier"),
        priority=9,
        cost=3000,
        may_stop=True,
        description="A pretrained network, fine-tuned on these images.",
    ),
    "auto": Recipe(
        None,
        Step("AutoClassifier"),
        priority=9,
        description="The best of several recipes, chosen anew within each training set.",
    ),
}
# These are not listed to users. Quantising loses less than downscaling, so it is tried first.
SUBSTITUTES = {
    "dinov2 in 8 bits": _dinov2("dinov2 at 112 pixels", ", in 8-bit integers", precision="int8"),
    "dinov2 at 112 pixels": _dinov2(None, ", at 112 pixels a side", size=112),
}
LAST_RESORT = "fine-tuned"  # "auto" gives it only the time that the others leave


def recipe_of(name: str) -> Recipe:
    """The table's entry for a name. Any other name, such as a join's, has the defaults."""
    return (RECIPES | SUBSTITUTES).get(name, Recipe(None, HEAD))
