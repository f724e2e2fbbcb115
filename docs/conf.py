"""Sphinx's settings. Building the manual also runs the examples, for the gallery's pictures."""

import runpy
from pathlib import Path

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from matplotlib import pyplot
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import skvision

project, release = "skvision", skvision.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "skvision"
html_show_copyright = False
exclude_patterns = ["_build"]
default_role = "code"
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
html_math_renderer = "mathml"
html_static_path, html_css_files = ["formulas.css"], ["formulas.css"]
autodoc_typehints = "none"
napoleon_use_ivar = True

HERE = Path(__file__).parent


def write_formula(page: HTML5Translator, node: nodes.math | nodes.math_block) -> None:
    """Write MathML. Unlike MathJax it needs no network, and a faulty formula stops the build."""
    if isinstance(node, nodes.math):
        page.body.append(tex2mathml(node.astext()))
    else:
        formula = tex2mathml(node.astext(), as_block=True)
        page.body.append(f'<div class="formula">{formula}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    """Offer Sphinx the renderer of formulas that is named above."""
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))


def write_gallery() -> None:
    """Write a page with each example's text, picture and code."""
    (HERE / "gallery").mkdir(exist_ok=True)
    page = ["# Gallery\n\nEach figure is drawn by a script in `examples/`."]
    pyplot.switch_backend("Agg")
    for script in sorted(HERE.parent.glob("examples/*.py")):
        title, _, text = runpy.run_path(str(script))["__doc__"].partition(".\n")
        (number,) = pyplot.get_fignums()
        pyplot.figure(number).savefig(HERE / "gallery" / f"{script.stem}.png", dpi=100)
        pyplot.close()
        source = f"```{{literalinclude}} ../../examples/{script.name}\n:start-at: import\n```"
        page.append(f"## {title}\n{text}\n![{title}]({script.stem}.png)\n\n{source}")
    (HERE / "gallery" / "index.md").write_text("\n\n".join(page), "utf-8")


write_gallery()
