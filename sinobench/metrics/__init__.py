"""The standard metrics. Their functions are imported only when a study is scored."""

from functools import partial

from sinobench.contract.metric import Metric

_IMAGE = "sinobench.metrics.fidelity:"
_DRAWS = "sinobench.metrics.draws:"
_CLINICAL = "sinobench.metrics.clinical:"

# Each gives a value for each slice or lesion, or needs reruns, which are never done in slabs.
_metric = partial(Metric, whole_study=False)

STANDARD_METRICS = (
    _metric("psnr", _IMAGE + "psnr", "higher", "dB", "PSNR against the true slice"),
    _metric(
        "psnr_full",
        _IMAGE + "psnr_full",
        "higher",
        "dB",
        "PSNR against full-angle MLEM, in noise-free scenarios",
    ),
    _metric("ssim", _IMAGE + "ssim", "higher", "", "SSIM against the true slice, inside the body"),
    _metric("nrmse", _IMAGE + "nrmse", "lower", "", "Relative error inside the body"),
    _metric("image_bias", _DRAWS + "bias", "lower", "%", "Error of the mean image over --draws"),
    _metric("image_spread", _DRAWS + "spread", "lower", "%", "Standard deviation over --draws"),
    _metric("gap_nrmse", _IMAGE + "gap_nrmse", "lower", "", "Relative error of the missing bins"),
    _metric("suvmax_bias", _CLINICAL + "suvmax_bias", 0, "%", "Signed error of lesions' maximum"),
    _metric(
        "suvmax_error", _CLINICAL + "suvmax_error", "lower", "%", "Absolute error of their maximum"
    ),
    _metric("suvmean_bias", _CLINICAL + "suvmean_bias", 0, "%", "Signed error of lesions' mean"),
    _metric(
        "suvmean_error", _CLINICAL + "suvmean_error", "lower", "%", "Absolute error of their mean"
    ),
    _metric("hot_spots", _CLINICAL + "hot_spots", "lower", "", "Invented hot spots per slice"),
    _metric(
        "fallbacks",
        _IMAGE + "fallbacks",
        "lower",
        "",
        "The share of slices in which the method gave up, and returned a simpler one's result",
    ),
    _metric(
        "lesion_response",
        _CLINICAL + "lesion_response",
        1,
        "",
        "The share of an inserted lesion that comes back, with --lesion-response",
    ),
    _metric(
        "detectability",
        "sinobench.metrics.detectability:detectability",
        "higher",
        "",
        "A model observer's d' for a 10 mm lesion under noise, with --lesion-response",
    ),
)
