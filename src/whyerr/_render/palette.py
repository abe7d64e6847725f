"""One colour for each idea, everywhere. Most hues are Okabe and Ito's, which suit colour-blind readers."""

COLOURS = {
    "noise": "#999999",
    "bias": "#E69F00",
    "variance": "#0072B2",
    "approximation": "#D55E00",
    "estimation": "#56B4E9",
    "optimization": "#CC79A7",
    "error": "#222222",
    "whole": "#D5D5D5",
    "train_error": "#009E73",
    "bound": "#882255",
    "target": "#D55E00",
}
