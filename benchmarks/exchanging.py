"""Writing and opening files: python benchmarks/exchanging.py

Each time is the best of several, in one process. mdpspec returns only when a file is on the disk,
so every peer's file is synced too. Storm's model comes from the DRN export, and lacks the states'
variables, the map and the laws of random rewards, which double the kiosk's .npz. Opening an .npz
verifies the checksums, the indices and every sum of probabilities. The loops write numbers for
names, and read without any check. A data file is timed as `mdpspec.load` of a short spec that reads
it, checks included. Its peer only parses the file; for a map it also numbers the open cells, as any
model of the map must.
"""

import csv
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from measuring import SPECS, Row, show
from pairs import model as built
from pairs import race, size
from PIL import Image
from scipy.sparse import csr_array

import mdpspec
from mdpspec.formats.rows import table_rows


def synced(write: Callable[[], object], path: Path) -> Callable[[], None]:
    def job() -> None:
        write()
        with path.open("rb+") as file:
            os.fsync(file.fileno())

    return job


def listed(model: mdpspec.Model) -> Iterator[tuple[int, int, int, float, float]]:
    return zip(*(column.tolist() for column in table_rows(model.tables)), strict=True)


def write_table(model: mdpspec.Model, path: Path) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(listed(model))


def read_table(path: Path) -> object:
    table: dict[tuple[str, str], list[tuple[str, float, float]]] = {}
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            outcome = row["next_state"], float(row["probability"]), float(row["reward"])
            table.setdefault((row["state"], row["action"]), []).append(outcome)
    return table


def write_cassandra(model: mdpspec.Model, path: Path) -> None:
    with path.open("w") as file:
        file.write(f"discount: {model.objective.discount}\nvalues: reward\n")
        file.write(f"states: {len(model.states)}\nactions: {len(model.actions)}\n")
        for state, action, target, probability, reward in listed(model):
            file.write(f"T: {action} : {state} : {target} {probability}\n")
            file.write(f"R: {action} : {state} : {target} {reward}\n")


def read_cassandra(path: Path) -> object:
    """Knows only single entries, one on a line, with numbered states."""
    chances, rewards, actions = {}, {}, {}
    with path.open() as file:
        for line in file:
            if line.startswith(("T:", "R:")):
                letter, action, state, target, value = line.replace(":", " ").split()
                key = actions.setdefault(action, len(actions)), int(state), int(target)
                (chances if letter == "T" else rewards)[key] = float(value)
    action, state, target = np.array(list(chances)).T
    places, paid = (state * len(actions) + action, target), [rewards.get(k, 0) for k in chances]
    return csr_array((list(chances.values()), places)), csr_array((paid, places))


def storm_rows(model: mdpspec.Model, folder: Path) -> Iterator[Row]:
    import stormpy.io

    drn, npz, other = folder / "a.drn", folder / "a.npz", folder / "a.umb"
    model.save(drn)
    explicit, options = stormpy.build_model_from_drn(str(drn)), stormpy.io.UmbExportOptions()
    options.compression = stormpy.io.CompressionMode.NO_COMPRESSION
    theirs = synced(lambda: stormpy.io.export_to_drn(explicit, other), other)
    yield race(f"Write DRN: {size(model)}", lambda: model.save(drn), "Storm", theirs)
    bare = stormpy.io.UmbImportOptions()
    bare.build_state_valuations = False
    peer = "Storm, UMB without compression"
    theirs = synced(lambda: stormpy.io.export_to_umb(explicit, other, options=options), other)
    yield race(f"Save .npz: {size(model)}", lambda: model.save(npz), peer, theirs)
    yield race(
        f"Open .npz: {size(model)}",
        lambda: mdpspec.load(npz),
        peer,
        lambda: stormpy.build_model_from_umb(str(other), options=bare),
    )


def text_rows(model: mdpspec.Model, path: Path) -> Iterator[Row]:
    name, writer, write, reader, read = {
        ".csv": ("CSV", "csv.writer", write_table, "csv.DictReader", read_table),
        ".mdp": ("Cassandra", "a loop", write_cassandra, "a loop into SciPy", read_cassandra),
    }[path.suffix]
    other, job = path.with_stem("other"), f"{name}: {size(model)}"
    theirs = synced(lambda: write(model, other), other)
    yield race(f"Write {job}", lambda: model.save(path), writer, theirs)
    yield race(f"Open {job}", lambda: mdpspec.load(path), reader, lambda: read(path))


def data_row(job: str, path: Path, spec: str, peer: str, read: Callable[[Path], object]) -> Row:
    reader = path.with_name("reader.mdp")
    reader.write_text(spec.replace("FILE", f'file("{path.name}")'))
    return race(f"Read {job}", lambda: mdpspec.load(reader), peer, lambda: read(path))


def numbered(is_open: np.ndarray) -> np.ndarray:
    return np.where(is_open, is_open.cumsum().reshape(is_open.shape) - 1, -1)


def read_image(path: Path) -> object:
    return numbered((np.asarray(Image.open(path).convert("RGB")) == 255).all(axis=2))


def read_characters(path: Path) -> object:
    lines = path.read_text().splitlines()[4 * (path.suffix == ".map") :]
    return numbered(np.array([list(line) for line in lines]) == ".")


def map_rows(side: int, folder: Path) -> Iterator[Row]:
    is_open = np.random.default_rng(0).random((side, side)) > 0.2
    text = "\n".join(map("".join, np.where(is_open, ".", "@")))
    Image.fromarray(255 * is_open.astype(np.uint8)).convert("RGB").save(folder / "a.png")
    (folder / "a.txt").write_text(text)
    (folder / "a.map").write_text(f"type octile\nheight {side}\nwidth {side}\nmap\n{text}")
    spec = "grid FILE\ncell floor {}\ncell rock {}: wall\naction wait: pass\ndiscount 0.9"
    job, pixels = f"map, {side:,} x {side:,}", spec.format("rgb(255, 255, 255)", "rgb(0, 0, 0)")
    yield data_row(f"a PNG {job}", folder / "a.png", pixels, "Pillow and NumPy", read_image)
    for kind, name in (("text", "a.txt"), ("MovingAI", "a.map")):
        marks = spec.format('"."', '"@"')
        yield data_row(f"a {kind} {job}", folder / name, marks, "NumPy", read_characters)


def record_rows(count: int, folder: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    columns = {
        "day": list(range(count)),
        "sold": random.poisson(20, count).tolist(),
        "price": random.uniform(1, 900, count).round(4).tolist(),
    }
    with (folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    (folder / "a.json").write_text(json.dumps(columns))
    spec = 'let data = FILE\naction sell: reward data["price"][0]\ndiscount 0.9'
    peers = {
        "CSV": ("numpy.loadtxt", lambda path: np.loadtxt(path, delimiter=",", skiprows=1)),
        "JSON": (
            "json and NumPy",
            lambda path: [np.array(each) for each in json.loads(path.read_text()).values()],
        ),
    }
    for kind, peer in peers.items():
        yield data_row(f"{kind} data, {count:,} rows", folder / f"a.{kind.lower()}", spec, *peer)


def rows() -> Iterator[Row]:
    small, large = built("kiosk"), built("kiosk", shelf=150)
    field = mdpspec.load(SPECS / "field.mdp", n=300)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for model in (small, large, field):
            yield from storm_rows(model, folder)
        for model in (small, large, field):
            yield from text_rows(model, folder / "a.csv")
        for model in (small, large):
            yield from text_rows(model, folder / "a.mdp")
        for side in (32, 2000):
            yield from map_rows(side, folder)
        for count in (100, 300_000):
            yield from record_rows(count, folder)


if __name__ == "__main__":
    show(rows())
