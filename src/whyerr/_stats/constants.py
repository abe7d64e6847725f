"""Every fitted constant of the diagnosis. benchmarks/calibrate.py writes this file: do not edit it.

For a figure, `centre` holds each term's β, and the other parts its α. `inference/terms.py` declares the terms.
"""

Constants = dict[str, dict[str, dict[str, float]]]

CONSTANTS: Constants = {
    "curve": {
        "centre": {
            "slope × training rise": -2.62,
            "slope × long slope": 1.102,
            "rise": -0.558,
            "gap × scatter": -1.176,
        },
        "both": {
            "fall": 0.293,
            "slope's sd": 1.566,
            "training fall": 0.844,
            "rise": 1.532,
        },
        "below": {
            "fall": 0.56,
            "slope's sd": 2.298,
        },
    },
    "decay": {
        "centre": {
            "level": 0.479,
            "gap": 2.323,
        },
        "above": {
            "power": 0.957,
        },
    },
    "error": {
        "centre": {
            "last step": 0.889,
            "step before": -0.178,
        },
    },
    "forecast": {
        "centre": {
            "curve × blend": -0.698,
            "curve × classes": 0.274,
            "√gap × √move × unclipped": -0.119,
            "bias × training trend": 1.06,
            "variance × miscalibration": -2.227,
            "unfinished": -1.328,
            "trend × clipped": 0.236,
            "√gap × slope": 0.252,
            "rise × bias": 1.975,
        },
        "both": {
            "fall × √slope's sd": 1.239,
            "slope's sd": 0.713,
            "√gap × removable": 0.063,
        },
        "below": {
            "fall": 0.326,
            "slope's sd": 1.207,
            "√gap × √move": 0.122,
            "rise": 1.05,
        },
        "above": {
            "fall × rigidity": 0.275,
        },
    },
    "hidden variance": {
        "centre": {
            "fold dependence": 2.262,
            "shared risk": 0.252,
            "left by steadying": 0.587,
        },
    },
    "noise": {
        "centre": {
            "move × faintness": -1.158,
            "move × roughness × roughness": -2.243,
            "move × classes": -0.223,
            "move × √lead": 2.305,
            "luck × smoothness": 2.294,
        },
        "both": {
            "blend × blend's sd": 0.82,
            "blend × √move × roughness": 0.14,
        },
        "below": {
            "blend × √move × faintness": 0.276,
            "blend × move": 0.386,
            "blend × crowding": 0.556,
        },
        "above": {
            "blend × move": 0.171,
            "√lead × rest": 0.533,
        },
    },
    "scores": {
        "centre": {
            "√training rise": -0.51,
            "chance × ranking": 0.628,
            "room × gap": 0.217,
            "ranking": -0.127,
            "nesting × rigidity": 0.667,
            "neighbours": 0.215,
        },
        "both": {
            "size": 0.098,
            "error's sd × √size": 0.417,
        },
        "below": {
            "1": 0.018,
        },
        "above": {
            "gain's sd": 1.833,
        },
    },
    "variance": {
        "centre": {
            "gap's change": 0.33,
            "nesting": 0.169,
            "nesting × rigidity": 0.323,
            "nesting × neighbours": -0.301,
            "room × vagueness": 0.133,
            "distance's step × slope's sd": -3.465,
            "distance's sd × training rise": -4.908,
            "clipped": 0.519,
            "clipped × base": -0.752,
        },
        "both": {
            "1": 0.052,
            "distance's sd × rest": 0.835,
            "gap's change": 0.192,
        },
        "below": {
            "nesting": 0.11,
        },
        "above": {
            "error's sd × rest": 1.104,
            "clipped": 0.222,
        },
    },
    "votes": {
        "centre": {
            "room × independence": 0.442,
            "room × chance": 0.422,
            "voting": 0.359,
            "voting × unmeasured": 0.338,
            "rigidity": -0.343,
            "√independence × √roughness": 0.433,
            "classes × blend × blend": 0.192,
            "nesting × rigidity": 0.341,
            "neighbours × smoothness": 0.374,
            "training fall": 0.997,
        },
        "both": {
            "√size": 0.049,
            "error's sd × √distance": 0.268,
            "unexplained × independence": 0.316,
            "size × unmeasured": 0.24,
        },
        "below": {
            "size × independence": 0.185,
        },
        "above": {
            "error's sd × √distance": 0.446,
            "size × classes": 0.138,
        },
    },
}
