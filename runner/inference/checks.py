"""Every check that can decide a verdict. docs/checks.md lists them, with measured false alarms.

A threshold that is a chance is the rate of false alarms that the test is built to have.
"""

from runner.results.checklist import Check

# Any method

FINITE = Check("finite", "It has a finite value.")
ENOUGH_DATA = Check("enough_data", "There are enough rows for what is estimated.")
ENOUGH_DRAWS = Check("enough_draws", "There were enough draws for the numbers given.")
INHERITED = Check("inherited", "What it is worked out from has no caution.")

# A fitted model: whether the minimum was found, and what the data determine

SEARCH = Check("search", "The search converged, and confirmed its minimum.")
SINGLE_MINIMUM = Check("single_minimum", "No other minimum or mode fits about as well.")
IDENTIFIABLE = Check("identifiable", "No other values fit exactly as well.")
BOUNDED = Check("bounded", "The data bound it on both sides.")
INSIDE_BOUNDS = Check("inside_bounds", "No min or max holds it back.")
# A chance.
RESPONSE = Check("response", "The curve fits better than a flat line.", 0.05)
# The share of the way to a plateau that the curve must come: its second bend, for a Hill curve.
RANGE = Check("range", "The data reach the part of the curve that it describes.", 0.75)
SHAPE = Check("shape", "The curve's shape is determined, and follows its conventions.")

# A fitted model: whether it suits the data. Thresholds are chances, chosen so that together they
# caution about one clean data set in twenty.

SCATTER = Check("scatter", "The scatter is no larger than the interval allows for.", 1e-3)
LACK_OF_FIT = Check("lack_of_fit", "The residuals show no misfit.", 0.02)
RELATED_ROWS = Check("related_rows", "No unused column marks rows that belong together.", 0.03)
SERIAL = Check("serial", "Neighbouring rows are no more alike than is allowed for.", 1e-3)
SHARING = Check("sharing", "The groups agree in the parameters that they share.", 0.01)
PARALLEL = Check("parallel", "The curve is parallel to the reference's.", 0.02)
REPLICATE_READINGS = Check("replicate_readings", "An unknown's readings agree.", 1e-3)
# An AICc this far above the best has essentially no support (Burnham and Anderson, 2002).
BEST_MODEL = Check("best_model", "No model that it was compared with fits clearly better.", 10)

# Subjects

VARIES = Check("varies", "The data tell the spread between subjects from its limit.")

# The bootstrap

SPREAD = Check("spread", "The resamples vary enough to give an interval.")
# The share that may fail: less than half of one tail of a 95% interval.
RESAMPLES = Check("resamples", "Nearly every resample gave a value.", 0.01)
SUITED_INTERVAL = Check("suited_interval", "The scheme and the interval suit this statistic.")
HOLDS_ESTIMATE = Check("holds_estimate", "The interval holds its own estimate.")
# That of an exponential law, whose mean the interval still covers 94% of the time from 15 rows.
SKEW = Check("skew", "The data are not too skewed for their number.", 2.0)
CENSORING = Check("censoring", "It does not hang on readings beyond a limit.")
# The shortfall that counts, beyond two standard errors of the measurement.
COVERAGE = Check("coverage", "In simulation the interval covered as it should.", 0.02)

# Series and fitted laws, in a fit, bootstrap or simulation

# The least worth, in independent values, from which a series' persistence can be judged.
STATIONARY = Check("stationary", "The series is long enough for how slowly it wanders.", 10)
GAPS = Check("gaps", "The series has no gaps.")
# An Anderson-Darling statistic. docs/validation.md has its false alarms for two laws.
LAW_FITS = Check("law_fits", "The distribution fits the data that it was fitted to.", 0.85)

# MCMC

MIXING = Check("mixing", "The chains have mixed.")
# In prior standard deviations, on the normal scale.
PRIOR = Check("prior", "It neither conflicts with its prior nor rests on an automatic one.", 4)

# Simulation

DRAWS_SUCCEED = Check("draws_succeed", "Every draw gave a value.")
TARGET = Check("target", "The target is met, once, within the range.")
