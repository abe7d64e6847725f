"""Every fitted constant of the diagnosis. benchmarks/calibrate.py writes this file: do not edit it.

For a regression, `centre` holds each term's β, and `below` and `above` its α: see `inference/regression.py`.
"""

CONSTANTS: dict[str, dict[str, dict[str, float]]] = {
    "curve": {
        "centre": {
            "slope": 0.818,
            "slope × gap": 1.265,
            "slope, gap unknown": 0.953,
            "slope × long slope": 1.258,
            "slope × training rise": -2.576,
            "slope × its sd": -2.349,
            "rise": -0.632,
        },
        "below": {
            "fall": 0.623,
            "slope's sd": 2.732,
            "gap": 0.087,
            "rise": 1.908,
            "training fall": 1.46,
            "lag": 1.522,
        },
        "above": {
            "fall": 0.301,
            "slope's sd": 1.365,
            "rise": 1.303,
            "training fall": 0.472,
            "lag": 0.204,
        },
    },
    "decay": {
        "centre": {
            "level": 0.479,
            "gap": 2.323,
        },
        "above": {
            "power": 0.937,
        },
    },
    "decisions": {
        "centre": {
            "level": -0.206,
            "distance": 1.095,
            "gap's fall": 0.683,
            "reducible × gap": 0.295,
            "share": -0.11,
        },
        "below": {
            "least": 0.017,
            "share": 0.104,
            "root of share": 0.054,
            "gain's sd": 0.213,
            "error's sd": 0.252,
        },
        "above": {
            "share": 0.136,
            "gain's sd": 0.929,
            "discord": 0.351,
            "error's sd": 1.313,
            "distance": 0.111,
            "no floor": 0.157,
        },
    },
    "error": {
        "centre": {
            "last fall": 0.79,
            "fall before": -0.242,
        },
        "below": {},
        "above": {},
    },
    "forecast": {
        "centre": {
            "curve": 0.255,
            "curve × removable": 0.66,
            "curve × its sd": -1.121,
            "slope × gap": 0.268,
            "gap × blend's move": -0.315,
            "bias × training rise": 1.326,
            "variance × miscalibration": -2.002,
            "calibration's trend": -0.064,
            "calibration's trend × training rise": 1.062,
            "unfinished training": -1.476,
            "slope × clipped": 1.349,
        },
        "below": {
            "fall": 0.189,
            "slope's sd": 0.959,
            "gap × blend's move": 0.554,
            "clipped": 0.273,
            "unfinished training": 0.179,
            "miscalibration": 0.141,
            "rise": 0.9,
        },
        "above": {
            "fall": 0.26,
            "slope's sd": 0.395,
            "variance": 0.042,
            "gap × blend's move": 0.079,
            "clipped": 0.093,
            "rise": 0.418,
        },
    },
    "hidden variance": {
        "centre": {
            "fold dependence": 2.223,
            "shared risk": 0.247,
            "left by steadying": 0.528,
        },
    },
    "noise": {
        "centre": {
            "move": -1.462,
            "slow move": -0.836,
            "surprise": 1.839,
            "surprise × rough": -1.425,
            "crowding × votes": -0.27,
        },
        "below": {
            "blend's sd": 0.236,
            "root of move": 0.397,
            "move × faint signal": 0.697,
            "fall": 0.535,
            "crowding": 0.519,
        },
        "above": {
            "least": 0.014,
            "blend's sd": 0.745,
            "move": 0.431,
            "move × faint signal": 0.078,
            "slow move": 0.244,
        },
    },
    "noise of scores": {
        "centre": {
            "move": -1.331,
            "slow move": -0.891,
            "surprise": 0.939,
            "surprise × rough": -0.016,
            "move × ranks": -2.648,
        },
        "below": {
            "blend's sd": 1.227,
            "move × faint signal": 0.282,
            "crowding": 0.784,
        },
        "above": {
            "least": 0.039,
            "blend's sd": 0.495,
            "slow move": 0.268,
            "fall": 0.264,
        },
    },
    "ranks": {
        "centre": {
            "level": -0.277,
            "distance": 0.102,
            "gap's fall": 0.59,
            "reducible": 0.085,
            "near chance": 0.729,
        },
        "below": {
            "share": 0.1,
            "root of share": 0.012,
            "error's sd": 0.457,
            "distance": 0.01,
        },
        "above": {
            "root of share": 0.03,
            "gain's sd": 1.205,
            "distance": 0.084,
            "no floor": 0.028,
        },
    },
    "variance": {
        "centre": {
            "level": 0.129,
            "nested distance": 0.235,
            "gap's fall": 0.632,
            "share": -0.17,
            "beyond the reducible": 0.383,
            "clipped": 0.504,
        },
        "below": {
            "distance's sd": 0.849,
            "nested distance": 0.18,
            "clipped": 0.177,
            "median": 0.058,
        },
        "above": {
            "distance's sd": 0.7,
            "error's sd": 1.084,
            "gap's fall": 0.181,
            "clipped": 0.751,
        },
    },
    "votes": {
        "centre": {
            "level": 0.262,
            "disagreement": 0.671,
            "gain of voting": 0.351,
            "reducible": 0.393,
            "gap": 0.105,
            "gap's fall": 0.321,
            "nested distance × gap": -0.19,
            "error's fall": 0.266,
            "no floor": -0.238,
        },
        "below": {
            "share": 0.111,
            "root of share": 0.008,
            "error's sd": 0.385,
            "unexplained": 0.114,
            "no signal": 0.313,
            "less evidence": 0.29,
        },
        "above": {
            "root of share": 0.078,
            "error's sd": 0.486,
            "unexplained": 0.077,
            "less evidence": 0.147,
        },
    },
}
