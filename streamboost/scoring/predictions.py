"""Predictions as one array.

A model's predictions are float64[rows, 1 + classes]. Column 0 is the index of the predicted class,
`NO_ANSWER` if the model knew no class yet, or NaN if it was not asked. The other columns are the
probabilities, NaN for a class that the model did not know at the time. Padding with NaN therefore
keeps an old prediction valid when classes or models are added.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
NO_ANSWER = -1
