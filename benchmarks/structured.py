"""Whole commands on models with shared structure, beside NumPy that is written for each."""

import json
import sys
from functools import partial

from measuring import MDPSPEC, MODELS, PEERS, Row, best_process, checked_peer

JOBS = {
    "hydro": "A reservoir, with weather and a price",
    "fishery": "A fishery of two ages",
    "turbines": "Five turbines that wear",
    "clinic": "A clinic's roster for 2,160 hours",
}


def beside_numpy(name: str) -> Row:
    ours = best_process(MDPSPEC, "solve", MODELS / f"{name}.mdp", "--json", repeats=3)
    theirs = best_process(sys.executable, PEERS / "structured.py", name)
    answer = json.loads(ours.output)
    job = f"{JOBS[name]} ({answer['states']:,} states), in {ours.megabytes:.0f} MB"
    peer = checked_peer("NumPy", answer["value"], float(theirs.output))
    return Row(job, ours.seconds, f"{peer}, in {theirs.megabytes:.0f} MB", theirs.seconds)


ROWS = {name: partial(beside_numpy, name) for name in JOBS}
