"""Methods that learn nothing."""

from typing import Any

import sinobench

SHEPP_VARDI = "Shepp and Vardi, IEEE Trans. Med. Imaging 1, 113, 1982"
CITATIONS = {
    "la-mlem": SHEPP_VARDI,
    "masked-mlem": SHEPP_VARDI,
    "osem": "Hudson and Larkin, IEEE Trans. Med. Imaging 13, 601, 1994",
    "consistency": "after Huang et al., Biomed. Phys. Eng. Express, 2017",
    "reproject": "after Nassi et al., IEEE Trans. Biomed. Eng. 29(5), 1982",
    "filtered-mlem": "after Snyder et al., IEEE Trans. Med. Imaging 6, 228, 1987",
    "map-rdp": "Nuyts et al., IEEE Trans. Nucl. Sci. 49, 56, 2002",
    "map-tv": "after Sawatzky et al., EM-TV Methods for Inverse Problems with Poisson Noise, 2013",
    "bowsher": "after Bowsher et al., IEEE Nucl. Sci. Symp. Conf. Rec., 2488, 2004",
}
SUMMARIES = {
    "la-mlem": "MLEM that takes missing bins as zero counts",
    "masked-mlem": "MLEM that leaves missing bins out of the model",
    "osem": "Masked MLEM over ordered subsets of the views",
    "linear": "Linear interpolation along the angle",
    "consistency": "Fills the gap so that the sinogram obeys the Helgason-Ludwig conditions",
    "reproject": "Masked MLEM's image, projected into the gap",
    "filtered-mlem": "Masked MLEM, stopped early and smoothed",
    "map-rdp": "Penalised likelihood with the relative difference prior",
    "map-tv": "Penalised likelihood with total variation",
    "bowsher": "map-rdp between the voxels that look alike on the CT",
}
REACH = 6  # slices either way, beyond which the filter and the priors have little effect
TUNED_ON = "phantoms (validation split)"


def _reach(scenario: sinobench.Scenario) -> int:
    """Without noise, the defaults treat each slice alone."""
    return REACH if scenario.noisy else 0


def _method(name: str, function: str, **fields: Any) -> sinobench.Method:
    fields |= {"summary": SUMMARIES[name], "citation": CITATIONS.get(name, "")}
    return sinobench.Method(name, f"sinobench_classical.{function}", **fields)


@sinobench.hookimpl
def sinobench_methods() -> list[sinobench.Method]:
    tuned = {"training_data": TUNED_ON, "version": "2"}
    regularised = tuned | {"volumetric": True, "context": True, "reach": _reach}
    return [
        _method("la-mlem", "mlem:limited_angle", baseline=True, volumetric=True),
        _method("masked-mlem", "mlem:masked", baseline=True, volumetric=True),
        _method("osem", "mlem:ordered_subsets", volumetric=True),
        _method("linear", "linear:interpolate"),
        _method("consistency", "consistency:restore", **tuned),
        _method("reproject", "filtered:reproject", **tuned, volumetric=True),
        _method("filtered-mlem", "filtered:filtered", **regularised),
        _method("map-rdp", "rdp:reconstruct", **regularised),
        _method("map-tv", "tv:reconstruct", **regularised),
        _method("bowsher", "bowsher:reconstruct", **regularised | {"version": "1"}),
    ]
