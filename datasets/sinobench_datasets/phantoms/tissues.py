"""What each tissue looks like on PET, about an hour after injection."""

from dataclasses import dataclass
from enum import IntEnum

import sinobench

# Linear attenuation coefficients at 511 keV, per mm.
WATER = sinobench.WATER_PER_MM
AIR, LUNG, FAT, SOFT, SPONGY_BONE, BONE = 0.0, 0.0028, 0.0089, 0.01, 0.0115, 0.0145


class Region(IntEnum):
    """A region that clips shapes, so that organs stay inside the body wall."""

    ANYWHERE = 0
    BODY = 1
    CAVITY = 2


@dataclass(frozen=True)
class Tissue:
    """A tissue's uptake, attenuation and texture.

    Attributes:
        suv: The range of its FDG uptake. Each patient draws one value, log-uniformly.
        attenuation: Per mm.
        mottle: The standard deviation of log uptake over about a centimetre.
        patchy: The standard deviation of log uptake from one shape to the next.
        rough_mm: The amplitude of its surface's folds.
        within: The region that clips it.
        adds_to: The region that it extends.
    """

    suv: tuple[float, float]
    attenuation: float = SOFT
    mottle: float = 0.05
    patchy: float = 0.0
    rough_mm: float = 0.0
    within: Region = Region.BODY
    adds_to: Region = Region.ANYWHERE


_CAVITY = Region.CAVITY

TISSUES = {
    "skin": Tissue((0.45, 1.3), mottle=0.25, within=Region.ANYWHERE, adds_to=Region.BODY),
    "fat": Tissue((0.18, 0.5), FAT, mottle=0.15),
    "muscle": Tissue((0.45, 0.9), mottle=0.12, rough_mm=2),
    "tense muscle": Tissue((0.5, 1.0), mottle=0.15, patchy=0.2, rough_mm=1),
    "brown fat": Tissue((2, 9), FAT, mottle=0.4, patchy=0.3, rough_mm=2),
    "visceral fat": Tissue((0.4, 0.9), FAT, mottle=0.25, adds_to=_CAVITY),
    "mediastinum": Tissue((0.8, 1.3), mottle=0.15, within=_CAVITY),
    "breast": Tissue((0.5, 1.5), WATER, mottle=0.2, rough_mm=3),
    "air": Tissue((0.05, 0.2), AIR),
    "lung": Tissue((0.3, 0.65), LUNG, mottle=0.14, within=_CAVITY),
    "dependent lung": Tissue((0.5, 0.85), 1.3 * LUNG, mottle=0.14, rough_mm=4, within=_CAVITY),
    "blood": Tissue((1.3, 2.3)),
    "small vessel": Tissue((1.0, 1.9), patchy=0.12),
    "myocardium": Tissue((1.3, 13), mottle=0.12, within=_CAVITY),
    "liver": Tissue((1.8, 3.1), within=_CAVITY),
    "bile": Tissue((0.4, 1.2), WATER, within=_CAVITY),
    "spleen": Tissue((1.5, 2.6), within=_CAVITY),
    "pancreas": Tissue((1.2, 2.0), mottle=0.1, within=_CAVITY),
    "stomach": Tissue((1.5, 4.5), mottle=0.2, patchy=0.2, within=_CAVITY),
    "chyme": Tissue((0.3, 1.0), 0.007, within=_CAVITY),
    "small bowel": Tissue((1.1, 3.0), mottle=0.25, patchy=0.35, within=_CAVITY),
    "colon": Tissue((0.9, 4.0), 0.008, mottle=0.3, patchy=0.5, rough_mm=2, within=_CAVITY),
    "renal cortex": Tissue((2.2, 4.5), mottle=0.12),
    "renal pelvis": Tissue((4, 30), WATER, mottle=0.35, patchy=0.35, rough_mm=1.5),
    "bowel focus": Tissue((4, 11), mottle=0.2, patchy=0.35, within=_CAVITY),
    "ureter": Tissue((3, 25), WATER, patchy=0.8),
    "urine": Tissue((9, 90), WATER, mottle=0.03),
    "gonad": Tissue((1.5, 3.5), mottle=0.1),
    "gland": Tissue((1.2, 3.0), mottle=0.1),
    "salivary gland": Tissue((1.2, 3.0), mottle=0.1),
    "tonsil": Tissue((2.2, 7), patchy=0.12),
    "larynx": Tissue((1.3, 5)),
    "eye muscle": Tissue((3, 8)),
    "fluid": Tissue((0.3, 0.9), WATER),
    "grey matter": Tissue((6.5, 13), mottle=0.1, rough_mm=0.7),
    "white matter": Tissue((2.4, 3.8), mottle=0.12, rough_mm=5),
    "brain stem": Tissue((4.5, 7.5), mottle=0.1),
    "cord": Tissue((1.0, 2.0)),
    "bone": Tissue((0.4, 0.9), BONE),
    "marrow": Tissue((1.1, 3.0), SPONGY_BONE, mottle=0.1, patchy=0.07),
    "thin marrow": Tissue((0.7, 1.5), SPONGY_BONE, mottle=0.15),
    "yellow marrow": Tissue((0.25, 0.8), WATER),
    "injection": Tissue((5, 80), mottle=0.3, rough_mm=1),
}

# Where a PSMA ligand's uptake differs from FDG's.
PSMA_SUV = {
    "skin": (0.25, 0.7),
    "fat": (0.12, 0.35),
    "muscle": (0.25, 0.5),
    "tense muscle": (0.25, 0.5),
    "brown fat": (0.2, 0.5),
    "myocardium": (0.6, 1.3),
    "liver": (4, 15),
    "bile": (2, 25),
    "spleen": (4, 15),
    "stomach": (1, 3),
    "small bowel": (3, 14),
    "colon": (0.6, 2),
    "renal cortex": (12, 50),
    "urine": (3, 60),
    "salivary gland": (8, 25),
    "tonsil": (1.5, 5),
    "larynx": (1, 2.5),
    "eye muscle": (1, 8),  # these shapes stand in for the lacrimal glands
    "fluid": (0.05, 0.3),
    "grey matter": (0.03, 0.15),
    "white matter": (0.02, 0.1),
    "brain stem": (0.03, 0.15),
    "cord": (0.1, 0.4),
    "marrow": (0.4, 1.2),
    "thin marrow": (0.4, 0.9),
}
