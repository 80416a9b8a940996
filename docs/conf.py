"""Sphinx settings. Build with `make docs`."""

from hdselect import __version__

project = "hdselect"
author = "The hdselect developers"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
# scikit-learn adds these to every estimator, with links into its own manual.
_ROUTING = "set_fit_request, set_predict_request, set_score_request"
# What a preparation offers to the rest of the package; users call fit and transform.
_HOOKS = "describe"
autodoc_default_options = {"exclude-members": f"{_ROUTING}, {_HOOKS}"}
