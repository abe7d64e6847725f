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
            "slope × training rise": -2.565,
            "slope × its sd": -2.297,
            "rise": -0.633,
        },
        "below": {
            "fall": 0.584,
            "root of fall": 0.182,
            "slope's sd": 2.98,
            "gap": 0.067,
            "rise": 1.73,
            "lag": 1.378,
        },
        "above": {
            "fall": 0.274,
            "root of fall": 0.079,
            "slope's sd": 1.394,
            "rise": 1.303,
        },
    },
    "decay": {
        "centre": {
            "level": 0.479,
            "gap": 2.323,
        },
        "above": {
            "power": 0.959,
        },
    },
    "error": {
        "centre": {
            "last fall": 0.545,
            "fall before": -0.29,
            "surprise": -0.46,
        },
        "below": {},
        "above": {},
    },
    "forecast": {
        "centre": {
            "curve": 0.226,
            "curve × removable": 0.63,
            "curve × its sd": -1.651,
            "slope × gap": 0.347,
            "gap × blend's move": -0.323,
            "bias × training rise": 1.374,
            "variance × miscalibration": -1.591,
            "calibration's trend": -0.251,
            "calibration's trend × training rise": 1.847,
        },
        "below": {
            "fall": 0.171,
            "slope's sd": 0.975,
            "gap × blend's move": 0.559,
            "miscalibration": 0.206,
            "rise": 0.944,
        },
        "above": {
            "fall": 0.266,
            "slope's sd": 0.36,
            "variance": 0.036,
            "gap × blend's move": 0.075,
            "gap × removable": 0.018,
            "no signal": 0.165,
            "miscalibration": 0.212,
            "rise": 0.383,
        },
    },
    "hidden variance": {
        "centre": {
            "fold dependence": 2.263,
            "shared risk": 0.245,
            "left by steadying": 0.417,
        },
    },
    "noise": {
        "centre": {
            "move": -1.418,
            "slow move": -0.862,
            "surprise": 1.876,
            "surprise × rough": -1.545,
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
            "level": 0.146,
            "nested distance": 0.242,
            "gap's fall": 0.636,
            "share": -0.196,
            "beyond the reducible": 0.39,
        },
        "below": {
            "distance's sd": 0.676,
            "nested distance": 0.173,
            "median": 0.093,
        },
        "above": {
            "distance's sd": 0.533,
            "error's sd": 1.897,
            "gap's fall": 0.191,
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
