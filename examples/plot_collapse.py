"""Draws a run of configs/collapse.json. Usage: plot_collapse.py RUN_FOLDER PICTURE

Needs pandas and Matplotlib.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

run = Path(sys.argv[1])
metrics = pd.read_json(run / "metrics.jsonl", lines=True)
figure, axes = plt.subplot_mosaic(
    [["e1", "e2"], ["curve", "curve"]], figsize=(11, 6), layout="constrained"
)
for learner in ("e1", "e2"):
    axes[learner].imshow(plt.imread(run / learner / "dictionary.png"), cmap="gray")
    axes[learner].set_title(learner.upper())
    axes[learner].set_axis_off()
    lines = metrics[metrics["node"] == learner]
    axes["curve"].plot(lines["batch"], 100 * lines["collapsed"], label=learner.upper())
axes["curve"].set(xlabel="Batch", ylabel="Collapsed pairs, %")
axes["curve"].legend()
figure.savefig(sys.argv[2])
