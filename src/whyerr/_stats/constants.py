"""Every fitted constant of the diagnosis. benchmarks/calibrate.py writes this file: do not edit it.

For a figure, `centre` holds each term's β, and the other parts its α. `inference/terms.py` declares the terms.
"""

Constants = dict[str, dict[str, dict[str, float]]]

CONSTANTS: Constants = {
    "curve": {
        "centre": {
            "slope × training rise": -2.597,
            "slope × long slope": 0.864,
            "rise": -0.637,
        },
        "both": {
            "fall": 0.288,
            "slope's sd": 1.475,
            "training fall": 0.852,
            "rise": 1.466,
        },
        "below": {
            "fall": 0.597,
            "slope's sd": 2.991,
        },
        "above": {
            "fall × rigidity": 0.099,
        },
    },
    "decay": {
        "centre": {
            "level": 0.479,
            "gap": 2.323,
        },
        "above": {
            "power": 0.961,
        },
    },
    "error": {
        "centre": {
            "last step": 0.866,
            "step before": -0.17,
        },
    },
    "forecast": {
        "centre": {
            "curve × blend": -0.683,
            "curve × classes": 0.273,
            "√gap × √move × unclipped": -0.134,
            "bias × training trend": 1.055,
            "variance × miscalibration": -2.067,
            "unfinished": -1.281,
            "trend × clipped": 0.345,
            "√gap × slope": 0.195,
        },
        "both": {
            "fall × √slope's sd": 1.163,
            "slope's sd": 0.797,
            "clipped": 0.02,
            "√gap × removable": 0.06,
        },
        "below": {
            "fall": 0.323,
            "slope's sd": 1.338,
            "√gap × √move": 0.128,
            "rise": 1.065,
        },
        "above": {
            "fall × rigidity": 0.291,
        },
    },
    "hidden variance": {
        "centre": {
            "fold dependence": 2.23,
            "shared risk": 0.265,
            "left by steadying": 0.573,
        },
    },
    "noise": {
        "centre": {
            "move × faintness": -1.003,
            "move × roughness × roughness": -2.017,
            "move × sureness": -0.316,
            "move × classes": -0.247,
            "luck × smoothness": 1.687,
        },
        "both": {
            "blend × blend's sd": 0.841,
            "blend × √move × roughness": 0.136,
        },
        "below": {
            "blend × blend's fall × sureness × faintness": 2.414,
            "blend × √move × faintness": 0.186,
            "blend × move": 0.313,
            "blend × crowding": 0.528,
        },
        "above": {
            "blend × move": 0.185,
        },
    },
    "scores": {
        "centre": {
            "gap's change": 0.302,
            "chance × ranking": 0.614,
            "room × gap": 0.247,
            "ranking": -0.131,
            "nesting × rigidity": 0.576,
        },
        "both": {
            "size": 0.117,
            "error's sd × √size": 0.351,
        },
        "below": {
            "1": 0.018,
        },
        "above": {
            "gain's sd": 1.88,
        },
    },
    "variance": {
        "centre": {
            "gap's change": 0.496,
            "nesting": 0.119,
            "nesting × rigidity": 0.322,
            "rigidity": 0.104,
            "overshoot": 0.543,
            "clipped": 0.602,
            "clipped × base": -0.822,
        },
        "both": {
            "1": 0.065,
            "distance's sd × rest": 0.858,
            "gap's change": 0.192,
        },
        "below": {
            "nesting": 0.137,
        },
        "above": {
            "error's sd × rest": 1.174,
            "clipped": 0.339,
        },
    },
    "votes": {
        "centre": {
            "room × independence": 0.382,
            "room × chance": 0.421,
            "voting": 0.355,
            "log gap": 0.121,
            "half's gap × independence": 0.322,
            "classes × blend × blend": 0.207,
            "nesting × rigidity": 0.416,
            "training fall": 1.288,
        },
        "both": {
            "√size": 0.047,
            "error's sd × √distance": 0.28,
            "unexplained × independence": 0.331,
            "size × unmeasured": 0.268,
        },
        "below": {
            "size × independence": 0.151,
        },
        "above": {
            "error's sd × √distance": 0.43,
            "size × classes": 0.118,
        },
    },
}
