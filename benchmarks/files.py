"""Reading large files, and writing pictures of large models."""

import csv

import numpy as np
from measuring import MODELS, SCRATCH, SPECS, Row, best_times

import mdpspec


def transitions() -> Row:
    def read() -> None:
        table = {}
        with path.open(newline="") as file:
            for row in csv.DictReader(file):
                outcome = row["next_state"], float(row["probability"]), float(row["reward"])
                table.setdefault((row["state"], row["action"]), []).append(outcome)

    mdpspec.load(SPECS / "field.mdp", n=300).save(path := SCRATCH / "field.csv")
    ours, theirs = best_times(lambda: mdpspec.load(path), read, repeats=2)
    return Row("Open a CSV of a million transitions", ours, "`csv.DictReader`", theirs)


def data(count: int = 300_000) -> Row:
    random, path, spec = np.random.default_rng(0), SCRATCH / "sales.csv", SCRATCH / "sales.mdp"
    columns = np.arange(count), random.poisson(20, count), random.uniform(1, 900, count).round(4)
    with path.open("w", newline="") as file:
        rows = zip(*(column.tolist() for column in columns), strict=True)
        csv.writer(file).writerows([("day", "sold", "price"), *rows])
    spec.write_text(
        'let data = file("sales.csv")\naction sell: reward data["price"][0]\ndiscount 0.9'
    )
    ours, theirs = best_times(
        lambda: mdpspec.load(spec), lambda: np.loadtxt(path, delimiter=",", skiprows=1)
    )
    return Row(f"Load a spec that reads {count:,} rows of CSV", ours, "`numpy.loadtxt`", theirs)


def plot() -> Row:
    solution = mdpspec.solve(mdpspec.load(SPECS / "field.mdp", n=300))
    (seconds,) = best_times(lambda: solution.save(SCRATCH / "field.png"))
    return Row("Save the solution of field, 300 x 300, as a PNG", seconds)


def report() -> Row:
    model = mdpspec.load(MODELS / "kiosk.mdp", shelf=150)
    (seconds,) = best_times(lambda: mdpspec.save_report(model, SCRATCH / "kiosk.html"))
    return Row("Solve 361,201 transitions and write the report", seconds)


ROWS = {"csv-model": transitions, "csv-data": data, "plot": plot, "report": report}
