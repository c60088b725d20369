"""Ready-made curves. To add one, add an entry to LIBRARY; every string is a formula.

x is the model's argument. Ranges may also use y, the response, and are worked out for each group.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

Ranges = Mapping[str, tuple[str, str]]


@dataclass(frozen=True)
class DoseResponse:
    """A curve that moves from one level towards another as the dose rises."""

    dose: str = "x"
    falls: str = "slope < 0"
    start: str = "where(slope < 0, top, bottom)"
    end: str = "where(slope < 0, bottom, top)"
    # The dose at which the curve is `share` of the way from bottom to top. With no such formula,
    # doses are found numerically, round this one.
    dose_at_share: str | None = None
    central_dose: str = "ec50"


@dataclass(frozen=True)
class Convention:
    """A rule that the parameters follow, and other values that give the same curve."""

    rule: str
    mirror: Mapping[str, str] = field(default_factory=dict)
    # Narrower ranges that suffice when the mirror image can be taken.
    ranges: Ranges = field(default_factory=dict)


@dataclass(frozen=True)
class Curve:
    summary: str
    formula: str
    ranges: Ranges
    # Fitted on a log scale.
    positive: tuple[str, ...] = ()
    quantities: Mapping[str, str] = field(default_factory=dict)
    # Held between 0 and 1.
    shares: tuple[str, ...] = ()
    # Values of the response, which counts and shares put limits on.
    levels: tuple[str, ...] = ()
    conventions: tuple[Convention, ...] = ()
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
_SLOPE, _STEEPNESS = ("-6", "6"), ("0.3", "8")
_UPRIGHT = Convention(
    "bottom <= top", {"bottom": "top", "top": "bottom", "slope": "-slope"}, {"slope": _STEEPNESS}
)


def _sigmoid(summary: str, share: str, dose_at_share: str, dose: str = "x") -> Curve:
    """`share` is how far the curve is from bottom to top; at ec50 it is a half."""
    return Curve(
        summary,
        formula=f"bottom + (top - bottom)*{share}",
        ranges={
            "bottom": _LEVEL,
            "top": _LEVEL,
            "ec50": (f"min({dose}, where={dose} > 0)/3", f"3*max({dose})"),
            "slope": _SLOPE,
        },
        positive=("ec50",),
        levels=("bottom", "top"),
        quantities={"pec50": "-log10(ec50)"},
        conventions=(_UPRIGHT,),
        landmark="ec50",
        plateaus={"top": share, "bottom": f"1 - {share}"},
        dose_response=DoseResponse(dose, dose_at_share=dose_at_share),
    )


def _logistic(ec50: str = "ec50", slope: str = "slope", log_dose: str = "log(x)") -> str:
    return f"1/(1 + exp({slope}*(log({ec50}) - {log_dose})))"


def _logistic5() -> Curve:
    curve = _sigmoid(
        "Five-parameter, asymmetric dose-response curve",
        "(1 + (2^(1/asymmetry) - 1)*exp(slope*(log(ec50) - log(x))))^-asymmetry",
        "exp(log(ec50) - log((share^(-1/asymmetry) - 1)/(2^(1/asymmetry) - 1))/slope)",
    )
    return replace(
        curve,
        ranges={**curve.ranges, "asymmetry": ("0.1", "10")},
        positive=("ec50", "asymmetry"),
        conventions=(Convention(_UPRIGHT.rule),),
    )


def _weibull(summary: str, sign: str) -> Curve:
    """The sign of the slope gives only the direction, so a falling curve has the same shape."""
    tail = f"exp(-log(2)*exp({sign}abs(slope)*(log(x) - log(ec50))))"
    tail_is_share = f"{sign}slope < 0"
    at_share = f"where({tail_is_share}, share, 1 - share)"
    return _sigmoid(
        summary,
        f"where({tail_is_share}, {tail}, 1 - {tail})",
        f"exp(log(ec50) + {sign}log(-log2({at_share}))/abs(slope))",
    )


_LOGISTIC_DOSE = "exp(log(ec50) - log(1/share - 1)/slope)"
_TWO_SITES = f"(fraction*{_logistic('ec50_1')} + (1 - fraction)*{_logistic('ec50_2')})"
_IN_ORDER = {"ec50_1": "ec50_2", "ec50_2": "ec50_1"}

LIBRARY: dict[str, Curve] = {
    "hill": _sigmoid("Four-parameter dose-response curve", _logistic(), _LOGISTIC_DOSE),
    "hill_log": _sigmoid(
        "The same, for log10 doses", _logistic(log_dose="log(10)*x"), _LOGISTIC_DOSE, "10^x"
    ),
    "logistic5": _logistic5(),
    "probit": _sigmoid(
        "Dose-response curve of lognormal tolerances",
        "normal_cdf(slope*(log(x) - log(ec50)))",
        "exp(log(ec50) + normal_quantile(share)/slope)",
    ),
    "weibull": _weibull("Dose-response curve that starts slowly and ends fast", "+"),
    "weibull2": _weibull("Dose-response curve that starts fast and ends slowly", "-"),
    "hormesis": Curve(
        "A falling curve that low doses stimulate",
        formula=f"bottom + (top - bottom + stimulation*x)*{_logistic('midpoint', '-steepness')}",
        ranges={
            "bottom": _LEVEL,
            "top": _LEVEL,
            "stimulation": ("0", "10*max(abs(y))/median(x, where=x > 0)"),
            "midpoint": _DOSE,
            "steepness": ("1", "8"),
        },
        positive=("midpoint", "steepness"),
        levels=("bottom", "top"),
        plateaus={"bottom": _logistic("midpoint", "steepness")},
        dose_response=DoseResponse(
            falls="bottom < top", start="top", end="bottom", central_dose="midpoint"
        ),
    ),
    "bell_shaped": Curve(
        "A dose-response curve that turns back at high doses",
        formula=f"y0 + (peak - y0)*{_logistic('ec50_1', 'slope_1')} "
        f"+ (plateau - peak)*{_logistic('ec50_2', 'slope_2')}",
        ranges={
            **dict.fromkeys(("y0", "peak", "plateau"), _LEVEL),
            "ec50_1": _DOSE,
            "slope_1": _STEEPNESS,
            "ec50_2": _DOSE,
            "slope_2": _STEEPNESS,
        },
        positive=("ec50_1", "slope_1", "ec50_2", "slope_2"),
        levels=("y0", "plateau"),
        conventions=(
            Convention(
                "ec50_1 <= ec50_2",
                _IN_ORDER
                | {"slope_1": "slope_2", "slope_2": "slope_1", "peak": "y0 + plateau - peak"},
            ),
        ),
        landmark="ec50_1",
        plateaus={"plateau": _logistic("ec50_2", "slope_2")},
        dose_response=DoseResponse(
            falls="peak < y0", start="y0", end="peak", central_dose="ec50_1"
        ),
    ),
    "two_site": Curve(
        "Binding or response at two sites, with `fraction` at the first",
        formula=f"bottom + (top - bottom)*{_TWO_SITES}",
        ranges={
            "bottom": _LEVEL,
            "top": _LEVEL,
            "fraction": ("0.05", "0.95"),
            "ec50_1": _DOSE,
            "ec50_2": _DOSE,
            "slope": _SLOPE,
        },
        positive=("ec50_1", "ec50_2"),
        shares=("fraction",),
        levels=("bottom", "top"),
        conventions=(
            _UPRIGHT,
            Convention("ec50_1 <= ec50_2", _IN_ORDER | {"fraction": "1 - fraction"}),
        ),
        plateaus={"top": _TWO_SITES, "bottom": f"1 - {_TWO_SITES}"},
        dose_response=DoseResponse(central_dose="sqrt(ec50_1*ec50_2)"),
    ),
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
        levels=("y0", "plateau"),
        quantities={"half_life": "log(2)/rate"},
        plateaus={"plateau": "1 - exp(-rate*x)"},
    ),
    "exp_association": Curve(
        "Exponential rise from y0 to a plateau",
        formula="y0 - (plateau - y0)*expm1(-rate*x)",
        ranges={"y0": _LEVEL, "plateau": _LEVEL, "rate": _RATE},
        positive=("rate",),
        levels=("y0", "plateau"),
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
        levels=("baseline",),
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
