"""The works that the methods paragraphs cite, by the words that cite them."""

REFERENCES = {
    "Moré 1978": "Moré JJ (1978). The Levenberg-Marquardt algorithm: implementation and theory. "
    "Lecture Notes in Mathematics 630, 105-116.",
    "Golub and Pereyra 1973": "Golub GH, Pereyra V (1973). The differentiation of pseudo-inverses "
    "and nonlinear least squares problems whose variables separate. SIAM J Numer Anal 10, 413-432.",
    "Bates and Watts 1988": "Bates DM, Watts DG (1988). Nonlinear Regression Analysis and Its "
    "Applications. Wiley.",
    "Efron 1979": "Efron B (1979). Bootstrap methods: another look at the jackknife. "
    "Ann Statist 7, 1-26.",
    "Davison and Hinkley 1997": "Davison AC, Hinkley DV (1997). Bootstrap Methods and their "
    "Application. Cambridge University Press.",
    "Politis and White 2004": "Politis DN, White H (2004). Automatic block-length selection for "
    "the dependent bootstrap. Econometric Reviews 23, 53-70.",
    "Dormand and Prince 1980": "Dormand JR, Prince PJ (1980). A family of embedded Runge-Kutta "
    "formulae. J Comput Appl Math 6, 19-26.",
    "Hairer and Wanner 1996": "Hairer E, Wanner G (1996). Solving Ordinary Differential Equations "
    "II, 2nd edition. Springer.",
    "Saltelli et al. 2010": "Saltelli A et al. (2010). Variance based sensitivity analysis of "
    "model output. Comput Phys Commun 181, 259-270.",
    "Kucherenko et al. 2012": "Kucherenko S, Tarantola S, Annoni P (2012). Estimation of global "
    "sensitivity indices for models with dependent variables. Comput Phys Commun 183, 937-946.",
    "Rubinstein and Kroese 2004": "Rubinstein RY, Kroese DP (2004). The Cross-Entropy Method. "
    "Springer.",
    "Bühlmann 1997": "Bühlmann P (1997). Sieve bootstrap for time series. Bernoulli 3, 123-148.",
    "Dudek et al. 2014": "Dudek AE, Leśkow J, Paparoditis E, Politis DN (2014). A generalized "
    "block bootstrap for seasonal time series. J Time Ser Anal 35, 89-114.",
    "Pinheiro and Bates 1995": "Pinheiro JC, Bates DM (1995). Approximations to the log-likelihood "
    "function in the nonlinear mixed-effects model. J Comput Graph Stat 4, 12-35.",
    "Vehtari et al. 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner P-C (2021). "
    "Rank-normalization, folding, and localization. Bayesian Analysis 16, 667-718.",
    "Wu 1986": "Wu CFJ (1986). Jackknife, bootstrap and other resampling methods in regression "
    "analysis. Ann Statist 14, 1261-1295.",
    "Clopper and Pearson 1934": "Clopper CJ, Pearson ES (1934). The use of confidence or fiducial "
    "limits illustrated in the case of the binomial. Biometrika 26, 404-413.",
}


def cited_in(sentences: list[str]) -> list[str]:
    text = " ".join(sentences)
    return sorted(reference for citation, reference in REFERENCES.items() if citation in text)
