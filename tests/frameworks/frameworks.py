"""The Python that has PyTorch and JAX, and no whyidle."""

import os
from pathlib import Path

HERE = Path(__file__).parent
PYTHON = Path(
    os.environ.get("TEST_FRAMEWORKS_PYTHON") or HERE.parents[1] / ".frameworks/bin/python"
)
TRAIN, FIT = HERE / "programs/train.py", HERE / "programs/fit.py"
PLANTS = {
    "ends-early": "steps, not",
    "fewer-layers": "the gradients",
    "frozen-layer": "the gradients",
    "late-nan": "has a NaN",
    "no-augmentation": "input 1 of the model",
    "no-clipping": "the distance moved",
    "same-batch": "input 1 of the model",
    "skips-updates": "times, not",
    "smaller-batch": "has the shape [31, 64], not [32, 64]",
    "stale-gradients": "it skips the clearing of the gradients",
}
