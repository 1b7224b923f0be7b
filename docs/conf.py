"""Sphinx's settings for the site that `api.py` builds."""

project = "bayesnb"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "bayesnb"
html_show_copyright = False
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, tuple, dict, BaseException",
}
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False


def is_generated(app, what, name, member, skip, options):
    """Leave out scikit-learn's methods for routing, which its own manual describes."""
    return True if name.endswith("_request") or name == "get_metadata_routing" else None


def setup(app):
    app.connect("autodoc-skip-member", is_generated)
