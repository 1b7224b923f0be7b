"""The base of the mixins, each of which adds one job to a `Classifier`.

A type checker sees the classifier's attributes through it. At run time it is `object`, so a
classifier lists its mixins side by side, before `Classifier`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayesnb.classifiers.base import Classifier as Mixin
else:
    Mixin = object

__all__ = ["Mixin"]
