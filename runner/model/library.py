"""Ready-made curves. To add one, add an entry to LIBRARY; every string is a formula.

x is the model's argument. Ranges may also use y, the response, and are worked out for each group.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

Ranges = Mapping[str, tuple[str, str]]


@dataclass(frozen=True)
class DoseResponse:
    """A curve that moves between two plateaus as the dose rises."""

    dose: str
    # The dose at which the curve is `share` of the way from bottom to top.
    dose_at_share: str


@dataclass(frozen=True)
class Curve:
    summary: str
    formula: str
    ranges: Ranges
    # Fitted on a log scale.
    positive: tuple[str, ...] = ()
    quantities: Mapping[str, str] = field(default_factory=dict)
    # The convention that the parameters follow, and other values that give the same curve.
    convention: str | None = None
    mirror: Mapping[str, str] = field(default_factory=dict)
    # Narrower ranges that suffice when the mirror image can be taken.
    mirrored_ranges: Ranges = field(default_factory=dict)
    # The parameter that marks a place on the x axis, and should lie among the data.
    landmark: str | None = None
    # A level that the curve approaches, with the share of the way there that it has come at x.
    plateaus: Mapping[str, str] = field(default_factory=dict)
    dose_response: DoseResponse | None = None


_LEVEL = ("min(y) - (max(y) - min(y))/2", "max(y) + (max(y) - min(y))/2")
_SIZE = ("-3*max(abs(y))", "3*max(abs(y))")
_DOSE = ("min(x, where=x > 0)/3", "3*max(x)")
_RATE = ("0.03/(max(x) - min(x))", "10*count()/(max(x) - min(x))")
_PLACE = ("min(x) - (max(x) - min(x))/2", "max(x) + (max(x) - min(x))/2")
_SIGNED_RATE = ("-40/(max(x) - min(x))", "40/(max(x) - min(x))")


def _sigmoid(summary: str, dose: str, log_dose: str, asymmetric: bool = False) -> Curve:
    odds = f"exp(slope*(log(ec50) - {log_dose}))"
    share, odds_at_share = f"1/(1 + {odds})", "1/share - 1"
    ranges = {
        "bottom": _LEVEL,
        "top": _LEVEL,
        "ec50": (f"min({dose}, where={dose} > 0)/3", f"3*max({dose})"),
        "slope": ("-6", "6"),
    }
    if asymmetric:
        # Scaled so that ec50 is still the halfway dose.
        share = f"(1 + (2^(1/asymmetry) - 1)*{odds})^-asymmetry"
        odds_at_share = "(share^(-1/asymmetry) - 1)/(2^(1/asymmetry) - 1)"
        ranges["asymmetry"] = ("0.1", "10")
    return Curve(
        summary,
        formula=f"bottom + (top - bottom)*{share}",
        ranges=ranges,
        positive=("ec50", "asymmetry"),
        quantities={"pec50": "-log10(ec50)"},
        convention="bottom <= top",
        mirror={} if asymmetric else {"bottom": "top", "top": "bottom", "slope": "-slope"},
        mirrored_ranges={"slope": ("0.3", "8")},
        landmark="ec50",
        plateaus={"top": share, "bottom": f"1 - {share}"},
        dose_response=DoseResponse(dose, f"exp(log(ec50) - log({odds_at_share})/slope)"),
    )


LIBRARY: dict[str, Curve] = {
    "hill": _sigmoid("Four-parameter dose-response curve", "x", "log(x)"),
    "hill_log": _sigmoid("The same, for log10 doses", "10^x", "log(10)*x"),
    "logistic5": _sigmoid("Five-parameter, asymmetric dose-response curve", "x", "log(x)", True),
    "michaelis_menten": Curve(
        "Saturating rate or binding",
        formula="vmax*x/(km + x)",
        ranges={"vmax": _SIZE, "km": _DOSE},
        positive=("km",),
        landmark="km",
        plateaus={"vmax": "x/(km + x)"},
    ),
    "exp_decay": Curve(
        "Exponential decay from y0 to a plateau",
        formula="plateau + (y0 - plateau)*exp(-rate*x)",
        ranges={"y0": _LEVEL, "plateau": _LEVEL, "rate": _RATE},
        positive=("rate",),
        quantities={"half_life": "log(2)/rate"},
        plateaus={"plateau": "1 - exp(-rate*x)"},
    ),
    "exp_association": Curve(
        "Exponential rise from y0 to a plateau",
        formula="y0 - (plateau - y0)*expm1(-rate*x)",
        ranges={"y0": _LEVEL, "plateau": _LEVEL, "rate": _RATE},
        positive=("rate",),
        quantities={"half_time": "log(2)/rate"},
        plateaus={"plateau": "1 - exp(-rate*x)"},
    ),
    "logistic_growth": Curve(
        "Symmetric growth to a capacity",
        formula="capacity/(1 + exp(-rate*(x - midpoint)))",
        ranges={"capacity": _SIZE, "rate": _SIGNED_RATE, "midpoint": _PLACE},
        landmark="midpoint",
        plateaus={"capacity": "1/(1 + exp(-rate*(x - midpoint)))"},
    ),
    "gompertz": Curve(
        "Growth to a capacity, fastest early on",
        formula="capacity*exp(-exp(-rate*(x - inflection)))",
        ranges={"capacity": _SIZE, "rate": _SIGNED_RATE, "inflection": _PLACE},
        landmark="inflection",
        plateaus={"capacity": "exp(-exp(-rate*(x - inflection)))"},
    ),
    "power_law": Curve(
        "A power of x",
        formula="coefficient*x^exponent",
        ranges={"coefficient": _SIZE, "exponent": ("-5", "5")},
    ),
    "gaussian": Curve(
        "A peak on a baseline; width is its standard deviation",
        formula="baseline + height*exp(-((x - center)/width)^2/2)",
        ranges={
            "baseline": _LEVEL,
            "height": _SIZE,
            "center": ("min(x)", "max(x)"),
            "width": ("(max(x) - min(x))/count()/2", "max(x) - min(x)"),
        },
        positive=("width",),
        quantities={"fwhm": "sqrt(8*log(2))*width"},
        landmark="center",
    ),
}

MAX_DEGREE = 20


def polynomial(degree: int) -> Curve:
    names = [f"c{power}" for power in range(degree + 1)]
    return Curve(
        "polynomial(x, degree), with coefficients c0, c1, ...",
        formula=" + ".join(f"{name}*x^{power}" for power, name in enumerate(names)),
        ranges=dict.fromkeys(names, _SIZE),
    )


LIBRARY["line"] = Curve(
    "A straight line", "intercept + slope*x", ranges={"intercept": _SIZE, "slope": _SIZE}
)
LIBRARY["polynomial"] = polynomial(2)
