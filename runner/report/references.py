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
    "Clopper and Pearson 1934": "Clopper CJ, Pearson ES (1934). The use of confidence or fiducial "
    "limits illustrated in the case of the binomial. Biometrika 26, 404-413.",
}


def cited_in(sentences: list[str]) -> list[str]:
    text = " ".join(sentences)
    return sorted(reference for citation, reference in REFERENCES.items() if citation in text)
