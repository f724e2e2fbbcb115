"""The result that users get: a comparison's numbers, with its text, page and write-up."""

from pathlib import Path

from skvision._runtime.files import check_writable_folder, write_text
from skvision._runtime.types import StrPath
from skvision.evaluation import Ranking
from skvision.report import _tables
from skvision.report._html import check_can_render
from skvision.report._page import render
from skvision.report._write_up import write_up


class Comparison(Ranking):
    """The result of `compare`: a mapping from names to `ModelResult`, best first.

    It prints as its `answer` and a table, in a notebook too.

    Attributes
    ----------
    results : dict
        Each model's `ModelResult`, by its name.
    target : {"class", "labels", "number"}
        What each image has: one class, any number of labels, or a number.
    metric : str
        The score that ranks the models.
    chance : dict
        The scores of a model that ignores the images, where they are known. It predicts the most
        frequent class, the labels at random, or the median of the training values.
    n_splits, n_train : int
        The number of splits, and of training images in each.
    indices : ndarray of shape (n_tested,)
        The index of each tested image, once for each split that tests it.
    y_true : ndarray of shape (n_tested,) or (n_tested, n_labels)
        Their true classes, labels or numbers.
    paths : ndarray of shape (n_tested,) or None
        Their files.
    random_state : int
        The seed of the folds and the recipes.
    versions : dict
        The versions of the libraries. With the seed, they are what it takes to repeat the run.
    classes : ndarray of shape (n_classes,)
        The sorted classes, or the labels in the order of their columns. It is empty for a number.
    warnings : list of str
        The limitations of the data or of the time limit. Every output format shows them.
    notes : list of str
        What was corrected or inferred automatically. The report and the JSON show them.
    folds : ndarray of shape (n_tested,)
        The split that tested each image.
    n_groups : int
        The number of independent units that were tested: groups, duplicates and single images.
    duplicates : ndarray of shape (n_images,) or None
        An ID for each image of `X`, shared by its duplicates; None if they were not searched for.
    duplicates_grouped : bool
        Whether the folds were arranged to keep duplicates together.
    leaked, leaked_from : ndarray of shape (n_leaked,)
        The indices of the test images that are left out of the scores and of `indices`, and for
        each the index in `X` of a duplicate, or an image of its group, in the training set.
    train_command : str or None
        After ``skvision compare``, the command that trains the best model.
    positive : ndarray of labels, or None
        The positive classes.
    recall : float or None
        With `positive`, the recall at which ``false_alarms``, the false-positive rate, is measured.
    sample : list of (train, test) or None
        If the models were compared on a sample, as under a time limit, its splits as indices.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.dummy import DummyClassifier
    >>> from skvision import compare
    >>> digits = load_digits(n_class=3)
    >>> models = {"guess": DummyClassifier(), "softmax": "pixels-softmax"}
    >>> result = compare(models, digits.images, digits.target, cv=3, n_jobs=1)
    >>> print(result.answer)
    One model wins: softmax (raw pixels) scores ... and leads guess by ...
    To train softmax in Python:
      from skvision import make_recipe
      model = make_recipe('pixels-softmax', random_state=0).fit(X, y)
    """

    def __repr__(self) -> str:
        return _tables.as_text(self)

    def _repr_html_(self) -> str:
        return _tables.as_html(self)

    def to_html(self, path: StrPath | None = None) -> str:
        """Return a self-contained HTML report with the answer, the scores and the worst errors.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the page to as well.

        Notes
        -----
        The report lists up to 2,000 classes, the worst first, and shows the errors of up to 20
        labels. With more than 16 classes, a confusion matrix keeps the most often confused ones.
        Heat maps and weights come from the models of the first split. Visual words are shown for
        the eight best recognised classes, ranked by how much more frequent they are in 12 images
        of the class than in others; a patch is twice as wide as its word's region. The contrast of
        a thumbnail that uses less than a tenth of its range is stretched.

        Uninformative images are left out: the weights and suspect labels of a model whose interval
        includes the chance level, a pretrained network's filters, weights that look like noise,
        and the template of a class whose recall or precision is under 50%.
        """
        text = render(self)
        if path is not None:
            write_text(path, text)
        return text

    def write_up(self, folder: StrPath) -> list[Path]:
        """Write the tables as Markdown, LaTeX and CSV, and the figures as PDF and SVG.

        They hold no path or group name. A warning lists any letters that pdflatex or the installed
        fonts lack.

        Parameters
        ----------
        folder : str or path-like
            It is created if needed, and an earlier write-up in it is replaced. Nothing is written
            if that would overwrite one of your own files, or a file that you have edited.

        Returns
        -------
        list of Path
            The files.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from skvision import compare
        >>> result = compare({"bayes": GaussianNB()}, *load_iris(return_X_y=True), n_jobs=1)
        >>> with TemporaryDirectory() as folder:
        ...     [path.name for path in result.write_up(folder)[:4]]
        ['results.md', 'results.tex', 'results.csv', 'scores.pdf']
        """
        check_can_render(figures=True)
        return write_up(self.anonymized(), check_writable_folder("folder", folder))
