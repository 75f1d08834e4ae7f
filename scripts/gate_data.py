"""Make the files of the data set `gate` again, which any change to the phantoms calls for.

    python scripts/gate_data.py FOLDER

It simulates into FOLDER, unless that is done, and copies what is shipped into the package.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import sinobench
from sinobench_datasets import gate


def main(folder: Path) -> None:
    studies = [f"--study={study}" for study in gate.STUDIES]
    options = [f"--scenario={gate.SCENARIO.name}", f"--out={folder}", "--binned", *studies]
    subprocess.run([sys.executable, "-m", "sinobench", "gate", "simulate", *options], check=True)
    simulated = sinobench.open_dataset(folder)
    for study in gate.STUDIES:
        (gate.FOLDER / study).mkdir(exist_ok=True)
        for name in (gate.COUNTS, gate.ATTENUATION, "sinobench-gate.json"):
            shutil.copyfile(folder / study / name, gate.FOLDER / study / name)
        sums = gate.checksum(simulated.load(study, gate.SCENARIO.grid).activity).round(3)
        text = json.dumps({"format": 1, "sums": sums.tolist()})
        (gate.FOLDER / study / gate.CHECKSUM).write_text(text + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
