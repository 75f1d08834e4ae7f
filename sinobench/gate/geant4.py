"""Track photons with GATE: `python geant4.py FOLDER`.

It reads world.json and photons.root there, and writes hits.root. It is a script because Geant4
can be set up only once in a process. Geant4's units are mm, ns and MeV.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import opengate

NO_ELECTRONS_MM = 1000.0  # a production cut at which electrons stop where they start


def add_solid(simulation: Any, name: str, solid: dict[str, Any], mother: str = "world") -> None:
    settings = dict(solid)
    volume = simulation.add_volume(settings.pop("kind"), name)
    volume.mother = mother
    for number, part in enumerate(settings.pop("parts", [])):
        add_solid(simulation, f"{name}_{number}", part, name)
    for key, value in settings.items():
        setattr(volume, key, np.array(value) if key == "rotation" else value)


def main(folder: Path) -> None:
    world = json.loads((folder / "world.json").read_text())
    simulation = opengate.Simulation()
    simulation.random_seed, simulation.output_dir = world["seed"], folder
    simulation.check_volumes_overlap = False
    simulation.world.size, simulation.world.material = world["size_mm"], "G4_AIR"
    materials, g_cm3 = simulation.volume_manager.material_database, opengate.g4_units.g_cm3
    materials.add_material_nb_atoms("LSO", ["Lu", "Si", "O"], [2, 1, 5], 7.4 * g_cm3)
    materials.add_material_nb_atoms("Lung", ["H", "O"], [2, 1], 0.29 * g_cm3)

    detectors = {f"detector{number}": solid for number, solid in enumerate(world["detectors"])}
    tissues = {f"tissue{number}": solid for number, solid in enumerate(world["patient"])}
    for name, solid in (detectors | tissues).items():
        add_solid(simulation, name, solid)

    physics = simulation.physics_manager
    physics.physics_list_name = "G4EmStandardPhysics"
    for name in ["world", *detectors]:  # each becomes a region, so the limit below is the world's
        physics.set_production_cut(name, "all", NO_ELECTRONS_MM)
    physics.set_min_ekine("world", world["least_mev"])
    physics.user_limits_particles = ["gamma"]

    source = simulation.add_source("PhaseSpaceSource", "photons")
    source.phsp_file, source.n = str(folder / "photons.root"), world["photons"]
    source.particle, source.global_flag, source.batch_size = "gamma", True, 200_000
    source.position_key, source.direction_key, source.energy_key = "Start", "Direction", "Energy"

    hits = simulation.add_actor("DigitizerHitsCollectionActor", "Hits")
    hits.attached_to, hits.output_filename = list(detectors), "hits.root"
    hits.attributes = ["EventID", "GlobalTime", "PostPosition", "TotalEnergyDeposit"]
    hits.keep_zero_edep = True  # so that a photon's first hit is on the line that it came by
    simulation.run()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
