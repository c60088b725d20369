"""A peer as a user's script: it reads the table, does the analysis and draws one figure."""

import pickle
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

peer, job = pickle.loads(Path(sys.argv[1]).read_bytes())
if Path("data.csv").exists():
    job.experiment["data"] = pd.read_csv("data.csv")
with np.errstate(all="ignore"):
    peer(job)
plt.plot(np.linspace(0, 1, 100))
plt.savefig("figure.png", dpi=150)
