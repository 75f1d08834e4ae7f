"""Draw one patient from the anatomy table: build, posture, organs and their uptake."""

from dataclasses import dataclass, replace

import numpy as np

from sinobench_datasets.phantoms import anatomy
from sinobench_datasets.phantoms.shapes import Organ, Shape, log_uniform, shape
from sinobench_datasets.phantoms.skeleton import SKELETON

SKIN_MM = 2.5
HIP = np.array([88, 6, 0])


@dataclass(frozen=True)
class Body:
    """A patient's shapes in painting order, and their height relative to `anatomy`."""

    shapes: list[Shape]
    stature: float


@dataclass(frozen=True)
class Limb:
    outline: Shape
    contents: list[Shape]

    def mirrored(self) -> Limb:
        return Limb(self.outline.mirrored(), [part.mirrored() for part in self.contents])


def draw_body(rng: np.random.Generator) -> Body:
    female, arms_up = rng.random(2) < (0.5, 0.55)
    fat_mm = log_uniform(rng, 5, 32) * (1.15 if female else 1)
    stature = rng.uniform(0.92, 1.06) - 0.05 * female
    girth = rng.uniform(0.9, 1.06) - 0.05 * female + fat_mm / 700
    size = np.array([girth, girth * rng.uniform(0.9, 1.1) + fat_mm / 500, stature])

    spread_mm = rng.uniform(-12, 30) + fat_mm / 2
    left, right = (
        [_arm(rng, arms_up, fat_mm), _leg(rng, spread_mm)] for _side in ("left", "right")
    )
    limbs = left + [limb.mirrored() for limb in right]
    head = [anatomy.HEAD, anatomy.FACE, anatomy.NOSE]
    padded = [
        (anatomy.TRUNK, fat_mm * np.array(anatomy.TRUNK_FAT)),
        (anatomy.NECK, 0.3 * fat_mm),
        *((part, 1 + 0.08 * fat_mm) for part in head),
        *((arm.outline, fat_mm * np.array([0.5, 0.5, 0.3, 0.3, 0.1, 0.1])) for arm in limbs[::2]),
        *((leg.outline, fat_mm * np.array([1, 0.8, 0.6, 0.4, 0.3, 0.1])) for leg in limbs[1::2]),
    ]
    if female:
        padded += [(anatomy.BREAST, 0.6 * fat_mm), (anatomy.BREAST.mirrored(), 0.6 * fat_mm)]

    shapes = [part.grown("skin", fat + SKIN_MM) for part, fat in padded]
    shapes += [part.grown("fat", fat) for part, fat in padded]
    shapes += [part for part, _ in padded if part.tissue == "muscle"]
    for name, organ in (anatomy.ORGANS | (anatomy.FEMALE if female else anatomy.MALE)).items():
        if name == "colon":
            shapes += _small_bowel(rng)
        shapes += _perturb(rng, organ)
    shapes += SKELETON
    shapes += [part for limb in limbs for part in limb.contents]
    return Body([_resized(part, size) for part in shapes], stature)


def _resized(part: Shape, size: np.ndarray) -> Shape:
    return Shape(part.tissue, part.knots * (*size, *size), part.square)


def _perturb(rng: np.random.Generator, organ: Organ) -> list[Shape]:
    """Randomly shift, stretch or omit an organ."""
    shift = organ.shift_mm * rng.normal(size=3).clip(-2, 2)
    stretch = np.exp(organ.size_sd * (0.8 * rng.normal() + 0.6 * rng.normal(size=3)).clip(-2, 2))
    if rng.random() >= organ.chance:
        return []
    centre = np.concatenate([part.knots[:, :3] for part in organ.shapes]).mean(axis=0)
    scale, offset = np.tile(stretch, 2), np.append(centre * (1 - stretch) + shift, (0, 0, 0))
    return [replace(part, knots=part.knots * scale + offset) for part in organ.shapes]


def _small_bowel(rng: np.random.Generator) -> list[Shape]:
    """Short random walks, from the left upper abdomen down to the pelvis, with a few hot foci."""
    loops = []
    for start in np.linspace((45, -30, 205), (-15, -25, 70), 9):
        path = start + rng.normal(size=3) * (35, 8, 8)
        path = path + np.cumsum(rng.normal(size=(6, 3)) * (20, 11, 13), axis=0)
        loops.append(shape("small bowel", *np.column_stack([path, rng.uniform(7, 12, 6)])))
    knots = np.concatenate([loop.knots[:, :3] for loop in loops])
    foci = rng.choice(knots, rng.integers(3, 16), replace=False)
    return loops + [shape("bowel focus", (*centre, *rng.uniform(4, 8, 3))) for centre in foci]


def _arm(rng: np.random.Generator, up: bool, fat_mm: float) -> Limb:
    if up:
        elbow = rng.uniform((150, -70, 755), (205, 10, 780))
        wrist = rng.uniform((40, -20, 900), (90, 40, 950))
    else:
        elbow = rng.uniform((190, -10, 195), (204, 50, 210)) + np.array([0.6 * fat_mm, 0, 0])
        wrist = rng.uniform((150, -80, -45), (205, -30, -25)) + np.array([fat_mm, 0, 0])
    shoulder = np.array([150, 16, 482] if up else [168, 14, 492])
    limb = _limb(rng, shoulder, elbow, wrist, (46, 41, 33, 36, 22, 26), bone_mm=11)
    if rng.random() < 0.12:
        limb.contents.append(shape("injection", (*elbow - (0, 26, 0), rng.uniform(3, 8))))
    return limb


def _leg(rng: np.random.Generator, spread_mm: float) -> Limb:
    knee = rng.normal((82 + spread_mm, 0, -420), (5, 12, 0))
    ankle = knee + rng.normal((0, 35, -400), (12, 8, 0))
    return _limb(rng, HIP, knee, ankle, (76, 70, 47, 52, 29, 32), bone_mm=15)


def _limb(
    rng: np.random.Generator,
    root: np.ndarray,
    joint: np.ndarray,
    end: np.ndarray,
    radii_mm: tuple[float, ...],
    bone_mm: float,
) -> Limb:
    """Build a left limb. Radii are at the root, upper muscle, joint, lower muscle, end and tip."""
    upper, lower = joint - root, end - joint
    axis = np.array([root, root + 0.4 * upper, joint, joint + 0.3 * lower, end, end + 0.3 * lower])
    radii = np.array(radii_mm) * rng.uniform(0.93, 1.05)

    def strand(tissue: str, offset: tuple[float, float], radius: np.ndarray | float) -> Shape:
        """Make a shape along the limb. `offset` is in limb radii."""
        path = axis + np.outer(radii, (*offset, 0))
        return shape(tissue, *np.column_stack([path, np.broadcast_to(radius, len(path))]))

    bone = strand("bone", (0.1, -0.08), bone_mm * np.array([1.1, 0.9, 1.4, 0.9, 0.8, 0.6]))
    contents = [
        strand("tense muscle", (0.15, -0.5), 0.36 * radii),
        strand("tense muscle", (-0.1, 0.55), 0.33 * radii),
        strand("fat", (-0.35, 0.15), 0.17 * radii),
        strand("fat", (0.45, 0.45), 0.11 * radii),
        strand("small vessel", (-0.42, -0.1), 2 + 0.06 * radii),
        strand("small vessel", (-0.95, -0.25), 2.5),
        bone,
        bone.grown("yellow marrow", -0.4 * bone_mm),
        shape("thin marrow", (*root, 10 + 0.8 * bone_mm), (*bone.knots[:2, :3].mean(axis=0), 7)),
    ]
    return Limb(strand("muscle", (0, 0), radii), contents)
