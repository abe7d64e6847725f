"""One colour for each idea, everywhere. The hues are Okabe and Ito's, which colour-blind readers can tell apart."""

COLOURS = {
    "noise": "#999999",
    "bias": "#E69F00",
    "variance": "#0072B2",
    "approximation": "#D55E00",
    "estimation": "#56B4E9",
    "optimization": "#CC79A7",
    "error": "#222222",
    "train_error": "#009E73",
    "target": "#D55E00",
}
