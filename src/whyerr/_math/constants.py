"""Every fitted constant of the diagnosis. benchmarks/calibrate.py writes this file: do not edit it.

For a regression, `centre` holds each term's β, and `below` and `above` its α: see `inference/regression.py`.
"""

CONSTANTS: dict[str, dict[str, dict[str, float]]] = {
    "curve": {
        "centre": {
            "slope": 0.812,
            "slope × gap": 1.272,
            "slope, gap unknown": 0.958,
            "slope × long slope": 1.263,
            "slope × training rise": -2.566,
            "slope × its sd": -2.297,
            "rise": -0.63,
        },
        "below": {
            "fall": 0.584,
            "root of fall": 0.181,
            "slope's sd": 2.991,
            "gap": 0.067,
            "rise": 1.726,
            "lag": 1.379,
        },
        "above": {
            "fall": 0.274,
            "root of fall": 0.079,
            "slope's sd": 1.396,
            "rise": 1.302,
        },
    },
    "decay": {
        "centre": {
            "level": 0.479,
            "gap": 2.323,
        },
        "above": {
            "power": 0.96,
        },
    },
    "error": {
        "centre": {
            "last fall": 0.542,
            "fall before": -0.28,
            "surprise": -0.46,
        },
        "below": {},
        "above": {},
    },
    "forecast": {
        "centre": {
            "curve": 0.242,
            "curve × removable": 0.675,
            "curve × its sd": -1.018,
            "slope × gap": 0.274,
            "gap × blend's move": -0.316,
            "bias × training rise": 1.375,
            "variance × miscalibration": -1.967,
            "calibration's trend": -0.307,
            "calibration's trend × training rise": 2.29,
        },
        "below": {
            "fall": 0.202,
            "slope's sd": 0.825,
            "gap × blend's move": 0.56,
            "clipped": 0.298,
            "miscalibration": 0.121,
            "rise": 0.934,
        },
        "above": {
            "fall": 0.258,
            "slope's sd": 0.343,
            "variance": 0.045,
            "gap × blend's move": 0.081,
            "no signal": 0.136,
            "clipped": 0.088,
            "rise": 0.418,
        },
    },
    "hidden variance": {
        "centre": {
            "fold dependence": 2.223,
            "shared risk": 0.25,
            "left by steadying": 0.42,
        },
    },
    "noise": {
        "centre": {
            "move": -1.418,
            "slow move": -0.862,
            "surprise": 1.876,
            "surprise × rough": -1.544,
            "crowding × votes": -0.268,
        },
        "below": {
            "blend's sd": 0.168,
            "root of move": 0.43,
            "move × faint signal": 0.715,
            "fall": 0.475,
            "crowding": 0.528,
        },
        "above": {
            "least": 0.017,
            "blend's sd": 0.748,
            "move": 0.426,
            "move × faint signal": 0.034,
            "slow move": 0.246,
        },
    },
    "variance": {
        "centre": {
            "level": 0.135,
            "nested distance": 0.236,
            "gap's fall": 0.634,
            "share": -0.18,
            "beyond the reducible": 0.389,
            "clipped": 0.496,
        },
        "below": {
            "distance's sd": 0.671,
            "nested distance": 0.173,
            "clipped": 0.183,
            "median": 0.09,
        },
        "above": {
            "distance's sd": 0.728,
            "error's sd": 1.058,
            "gap's fall": 0.113,
            "clipped": 0.765,
        },
    },
    "votes": {
        "centre": {
            "level": 0.22,
            "disagreement": 0.712,
            "gain of voting": 0.386,
            "reducible": 0.359,
            "gap's fall": 0.466,
            "nested distance × gap": -0.259,
            "error's fall": 0.343,
            "no floor": -0.22,
        },
        "below": {
            "least": 0.014,
            "share": 0.116,
            "error's sd": 0.339,
            "no signal": 0.334,
            "less evidence": 0.264,
        },
        "above": {
            "root of share": 0.06,
            "error's sd": 0.504,
            "unexplained": 0.21,
            "less evidence": 0.155,
        },
    },
}
