"""Applying a method to measured data, as `sinobench reconstruct` does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sinobench.contract.method import Method
from sinobench.errors import InputError
from sinobench.plugin.registry import Registry
from sinobench.report.outputs import check_writable
from sinobench.report.terminal import progress_bar
from sinobench.scanners.scenario import Scenario

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from sinobench.acquisition.measured.agreement import Agreement
    from sinobench.contract.scan import Scan

File = str | Path
NIFTI = (".nii.gz", ".nii")


@dataclass(frozen=True, eq=False)
class PlacedImage:
    """A method's image of measured data, with its place in the patient.

    Attributes:
        image: (slices, rows, columns).
        affine: (4, 4), from such an index to mm along left, posterior and superior.
        sinogram: The measured counts with the gap filled, in the file's units. It is
            (slices, views, bins) unless all axes were asked for.
        scan: The data with the same axes, as a method is given them: in effective counts.
        notes: What was read, derived, left out and written.
        scatter_fraction: The estimated share of the measured counts, or None if there is none.
        randoms_fraction: Likewise.
        agreement: How well the image explains the counts that the method was given.
    """

    image: np.ndarray
    affine: np.ndarray
    sinogram: np.ndarray
    scan: Scan
    notes: tuple[str, ...]
    scatter_fraction: float | None
    randoms_fraction: float | None
    agreement: Agreement


def reconstruct(
    data: File,
    method: str | Method,
    scenario: File | Scenario | None = None,
    *,
    out: File | None = None,
    sinogram: File | None = None,
    attenuation: File | None = None,
    normalisation: File | None = None,
    background: File | None = None,
    estimate: bool = True,
    iterations: int | None = None,
    slice_mm: float | None = None,
    axial_mm: tuple[float, float] | None = None,
    max_dz_mm: float | None = None,
    tree: str | None = None,
    rebin: bool = False,
    all_axes: bool = False,
    seed: int = 0,
    device: str = "auto",
    plugin: File | Sequence[File] = (),
) -> PlacedImage:
    """Reconstruct a file of measured data. The arguments are the command's options.

    Args:
        data: GATE or PETSIRD coincidences, STIR projection data or NumPy sinograms.
        method: `NAME:key=value,...`, or a `Method`.
        scenario: The scanner and the grid, where the file does not give them.
        out: A NIfTI file to write, with a preview beside it.
        sinogram: A .npz file to write the completed sinogram to.
        attenuation: A CT or a map in 1/cm as an image file, or a factor for each bin.
        normalisation: 1 / efficiency for each bin.
        background: The expected scatter and randoms, in counts.
        estimate: Whether to estimate scatter and randoms, if the data have no background.
        iterations: The number of MLEM iterations. By default, the scenario's.
        slice_mm: The slices' thickness.
        axial_mm: Where the detectors begin and end along the events' z.
        max_dz_mm: Leave out lines whose ends are farther apart than this along the axis.
        tree: The ROOT tree, if there are several.
        rebin: Give the method 2D sinograms, even if it takes tilts and time bins.
        all_axes: Keep the tilts and time bins in the result's `sinogram` and `scan`.
    """
    image_file, sinogram_file = _target(out, NIFTI), _target(sinogram, (".npz",))
    registry = Registry(plugin)
    choice = registry.method(method)
    scanner = None if scenario is None else registry.scenario(scenario)
    volumetric = choice.volumetric and not rebin
    if all_axes and not volumetric:
        raise InputError("--all-axes needs a method that takes tilts and time bins, and no --rebin")

    from sinobench.acquisition.measured.agreement import agreement
    from sinobench.acquisition.measured.load import Rebinning, load_acquisition
    from sinobench.acquisition.measured.sinograms import save_sinogram
    from sinobench.acquisition.noise import seed_from
    from sinobench.io.images.nifti import write_nifti
    from sinobench.plugin.apply import apply_method
    from sinobench.tomography.products import resolve_device

    source, where = Path(data).expanduser(), resolve_device(device)
    function = choice.load(where)
    with progress_bar("Reading", 1) as bar:
        measured = load_acquisition(
            source,
            scanner,
            Rebinning(slice_mm, axial_mm, max_dz_mm, tree),
            volumetric=volumetric,
            attenuation=_path(attenuation),
            normalisation=_path(normalisation),
            background=_path(background),
            estimate=estimate,
            progress=bar.update,
        )
    preview_file = _preview_beside(image_file) if image_file else None
    written = [file for file in (image_file, preview_file, sinogram_file) if file]
    _refuse_overwriting(measured.files, written)

    usual = (scanner or measured.scan).iterations
    settings: dict[str, Any] = {
        "seeds": tuple(seed_from(seed, index, "method") for index in range(len(measured.scan))),
        "iterations": usual if iterations is None else iterations,
    }
    flat = replace(measured.scan.to(where), **settings)
    given = replace(measured.volumetric.to(where), **settings) if measured.volumetric else flat
    scan = given if all_axes else flat
    made = apply_method(function, given, context=choice.context)
    image = made.image
    completed = made.sinogram if scan is given else _completed(flat, image)
    unit = measured.count_unit
    fit = agreement(given, given.expected(image), unit)
    values, counts = image.cpu().numpy(), completed.cpu().mul_(unit).numpy()

    if sinogram_file:
        save_sinogram(sinogram_file, counts, scan, unit, measured.grid)
    if image_file and preview_file:
        from sinobench.report.figures import saved_figure
        from sinobench.report.preview import draw_preview

        write_nifti(image_file, values, measured.grid.affine)
        shown = counts if scan is flat else _completed(flat, image).cpu().numpy()
        with saved_figure(preview_file, f"{source.name}: {choice.label}", 11, 7) as figure:
            draw_preview(figure, measured, values, shown)
    notes = (
        *measured.notes,
        "{} slices of {} x {} pixels, ".format(*values.shape)
        + "{:.4g} x {:.4g} x {:.4g} mm; ".format(*measured.grid.voxel_mm)
        + f"{1 - flat.mask.count_nonzero() / flat.mask.numel():.0%} of the bins are missing",
        *_fallback_note(choice.label, made.fallback),
        str(fit),
        *(f"Wrote {file}" for file in written),
    )
    return PlacedImage(values, measured.grid.affine, counts, scan, notes, *measured.fractions, fit)


def _fallback_note(label: str, fallback: Tensor | None) -> list[str]:
    if fallback is None or not fallback.any():
        return []
    slices = f"{int(fallback.sum())} of {len(fallback)} slices"
    return [f"{label} failed on {slices}, which hold a simpler method's result"]


def _completed(scan: Scan, image: Tensor) -> Tensor:
    return scan.completed(scan.expected(image)).sinogram


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file).expanduser()


def _target(file: File | None, suffixes: tuple[str, ...]) -> Path | None:
    path = _path(file)
    if path and (not path.name.endswith(suffixes) or path.is_dir()):
        raise InputError(f"{path}: this output must be a file that ends in {' or '.join(suffixes)}")
    if path:
        check_writable(path)
    return path


def _preview_beside(image: Path) -> Path:
    return image.with_name(image.name.removesuffix(".gz").removesuffix(".nii") + ".preview.png")


def _refuse_overwriting(inputs: Sequence[Path], outputs: Iterable[Path]) -> None:
    for output in outputs:
        if output.exists() and any(map(output.samefile, inputs)):
            raise InputError(f"{output} is an input and would be overwritten; choose another name")
