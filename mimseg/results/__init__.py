"""Labels of superpixels to what users get: masks, probabilities and explanations."""

from .deferred import defer
from .looks import Look, Questions
from .object_model import ObjectModel
from .painting import paint
from .refiner import Refiner
from .sam import Sam
from .segmentation import Segmentation, Segmentations
from .training_graph import TrainingGraph

__all__ = [
    "Look",
    "ObjectModel",
    "Questions",
    "Refiner",
    "Sam",
    "Segmentation",
    "Segmentations",
    "TrainingGraph",
    "defer",
    "paint",
]
