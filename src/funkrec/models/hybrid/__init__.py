"""`Hybrid`, and how it learns and applies its blend of signals."""

from funkrec.models.hybrid.model import Hybrid

__all__ = ["Hybrid"]
