"""Builds the API reference from the docstrings, into build/api."""

from pathlib import Path

import pdoc

import bayesnb as bnb

# pdoc leaves out what a class inherits from a private base, and lists what scikit-learn generates.
for classifier in (bnb.NaiveBayes, bnb.BayesianNaiveBayes, bnb.CalibratedNaiveBayes):
    for base in classifier.__mro__[1:]:
        if base.__module__.startswith("bayesnb."):
            for name, member in vars(base).items():
                if not name.startswith("_") and name not in vars(classifier):
                    setattr(classifier, name, member)
    for name in [name for name in vars(classifier) if name.endswith("_request")]:
        delattr(classifier, name)

pdoc.render.configure(docformat="numpy", show_source=False)
pdoc.pdoc("bayesnb", output_directory=Path("build/api"))
