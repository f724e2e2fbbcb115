"""The result that users get: a comparison's numbers, with its text, page and write-up."""

from pathlib import Path

from skvision._runtime.files import check_writable_folder, write_text
from skvision._runtime.types import StrPath
from skvision.evaluation import Ranking
from skvision.report import _tables
from skvision.report._page import check_can_render, render
from skvision.report._write_up import write_up


class Comparison(Ranking):
    """The result of `compare`: a mapping from names to `ModelResult`, best first.

    It prints as its `answer` and a table, in a notebook too.

    Attributes
    ----------
    results : dict
        Each model's `ModelResult`, by its name.
    metric : str
        The score that ranks the models.
    chance : dict
        The ``accuracy`` and ``balanced_accuracy`` of always guessing the commonest class, and what
        guessing scores under another `metric`, where that is known.
    n_splits, n_train : int
        The number of splits, and of training images in each.
    indices, y_true : ndarray of shape (n_tested,)
        The index and the label of each tested image, once for each split that tests it.
    paths : ndarray of shape (n_tested,) or None
        Their files.
    random_state : int
        The seed of the folds and the recipes.
    versions : dict
        The versions of the libraries. With the seed, they are what it takes to repeat the run.
    classes : ndarray of shape (n_classes,)
        The labels, sorted.
    warnings : list of str
        The limits of the data or the time that the run met. Every rendering shows them.
    notes : list of str
        What the run put right. The page and the JSON show them.
    folds : ndarray of shape (n_tested,)
        The split that tested each image.
    n_groups : int
        The independent units among the tested images: groups, sets of copies and single images.
    duplicates : ndarray of shape (n_images,) or None
        A number for each image of `X`, which its copies share; None if none were looked for.
    duplicates_grouped : bool
        Whether the folds were arranged to keep copies together.
    leaked, leaked_from : ndarray of shape (n_leaked,)
        The indices of the test images that are left out of the scores and of `indices`, and for
        each the index in `X` of a copy, or an image of its group, that its split trained on.
    train_command : str or None
        After ``skvision compare``, the command that trains the best model.
    positive : ndarray of labels, or None
        The classes that must be caught.
    recall : float or None
        With `positive`, the recall at which the score ``false_alarms`` is taken.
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
        """Return a self-contained page with the answer, the scores and pictures.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the page to as well.

        Notes
        -----
        The page lists up to 2,000 classes, worst first. With more than 16, a confusion matrix keeps
        those of the commonest mistakes. The pictures come from the models of the first split.
        Words are shown for the eight classes that the model recognises best, ranked by how much
        commoner they are in 12 images of a class than in others; a patch is twice as wide as its
        word's region. A thumbnail that uses less than a tenth of its range is stretched.

        Pictures that would teach nothing are left out: the weights and suspects of a model within
        one deviation of chance, a pretrained network's filters, weights that look like noise, and
        the template of a class whose recall or precision is under 50%.
        """
        text = render(self)
        if path is not None:
            write_text(path, text)
        return text

    def write_up(self, folder: StrPath) -> list[Path]:
        """Write the tables as Markdown, LaTeX and CSV, and the figures as PDF and SVG.

        They hold no path or group name. A warning names any letters that pdflatex or the installed
        fonts lack.

        Parameters
        ----------
        folder : str or path-like
            It is made if need be. An earlier write-up in it is replaced. If any other file has one
            of the names, or one was edited, nothing is written.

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
        check_can_render()
        return write_up(self.anonymized(), check_writable_folder("folder", folder))
