"""Running debates: the API and local backends, casts, and packages for deployment."""

from .debater import Debater

__all__ = ["Debater"]
