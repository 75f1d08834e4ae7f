"""`sinobench reconstruct`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sinobench.api.reconstruct import reconstruct as reconstruct_file
from sinobench.cli import options
from sinobench.report.terminal import say


def reconstruct(
    data: Annotated[
        Path, Argument(metavar="INPUT", help="GATE's .root, PETSIRD, STIR's .hs, .npy or .npz.")
    ],
    method: options.Method,
    out: Annotated[
        Path, Option(metavar="IMAGE.nii.gz", help="The image. A preview is written beside it.")
    ],
    scenario: Annotated[
        str | None,
        Option("--scenario", "-s", metavar="NAME|FILE.toml", help="The scanner and the grid."),
    ] = None,
    sinogram: Annotated[
        Path | None, Option(metavar="FILE.npz", help="Also write the completed sinogram.")
    ] = None,
    attenuation: Annotated[
        Path | None,
        Option(metavar="FILE", help="A CT or a map in 1/cm, or factors as .npy or .hs."),
    ] = None,
    normalisation: Annotated[
        Path | None, Option(metavar="FILE", help="1 / efficiency in each bin, as .npy or .hs.")
    ] = None,
    background: Annotated[
        Path | None, Option(metavar="FILE", help="Expected scatter and randoms, as .npy or .hs.")
    ] = None,
    estimate: Annotated[
        bool, Option(help="Estimate scatter and randoms, if the data have no background.")
    ] = True,
    iterations: Annotated[
        int | None,
        Option(min=1, max=10_000, metavar="N", help="MLEM iterations; by default, the scenario's."),
    ] = None,
    slice_mm: Annotated[
        float | None,
        Option(metavar="MM", help="Slice thickness for events and NumPy; by default, a pixel's."),
    ] = None,
    axial_mm: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The detectors' ends along z; by default, the hits'."),
    ] = None,
    max_dz_mm: Annotated[
        float | None, Option(metavar="MM", help="Leave out lines whose ends differ by more in z.")
    ] = None,
    tree: Annotated[str | None, Option(metavar="NAME", help="The ROOT tree to read.")] = None,
    rebin: Annotated[
        bool, Option("--rebin", help="Use 2D sinograms: single-slice rebinning, with no timing.")
    ] = False,
    all_axes: Annotated[
        bool, Option("--all-axes", help="Keep tilts and time bins in the --sinogram file.")
    ] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the method.")] = 0,
    device: options.Device = "auto",
    plugin: options.Plugins = None,
) -> None:
    """Apply a method to measured data, and write the image."""
    for note in reconstruct_file(**locals()).notes:  # the options are its arguments
        say(note)
