"""What can be verified: each kind of operation, with its columns, answers and corners."""

from .base import Answers, Field, Operation, Tweak
from .names import get_operation

__all__ = ["Answers", "Field", "Operation", "Tweak", "get_operation"]
