"""What the engine's kernel tells the one that follows residuals, and what that says back."""

import numpy as np

from stream_linreg.jit.vector import VECTOR

# Steps: when an event is predicted, when its label comes, and when that label may teach.
OFFER, JUDGE, LEARN = range(3)

# The bits of JUDGE's answer. An event that is HELD out teaches no model. If it is LONE, and no part of a
# lasting shift, it still teaches how large errors are. RENEW asks for a new reference model.
HELD, LONE, RENEW = 1, 2, 4

CASE = np.dtype(
    [
        ("predictions", VECTOR),  # in the monitor's lanes
        ("unit", np.float64),  # the recent size of its key's errors; 1 without --time or --key
        ("y", np.float64),
        ("effect", np.float64),  # of its features on y, under --time or --key
        ("stand_in", np.float64),  # JUDGE's answer: what a key's history gets in place of a held-out target
        ("share", np.float64),  # its weight over the usual one
        ("slot", np.int64),  # its key's, or negative if that is not held; 0 without --time or --key
        ("learns", np.int64),
    ]
)
