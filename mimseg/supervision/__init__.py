"""Tags, boxes, points and masks to the labels that each superpixel may take.

`Supervision` holds what the user said, checked. `constrain` turns it into `Constraints`, which is
all that learning sees.
"""

from .annotations import Supervision
from .background import background_belief
from .constraints import Constraints, constrain
from .gaps import unlearnable

__all__ = ["Constraints", "Supervision", "background_belief", "constrain", "unlearnable"]
