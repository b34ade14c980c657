"""Opens a learner's folder in NumPy. Usage: open_results.py RUN/LEARNER"""

import json
import sys
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])
model = json.loads((folder / "model.json").read_text())
atoms = np.load(folder / "dictionary.npy")  # One atom a row.
groups = atoms.reshape(-1, model["group_size"], *(model["patch_shape"] or [model["dimension"]]))
print("groups, members, rows, columns, channels:", groups.shape)
