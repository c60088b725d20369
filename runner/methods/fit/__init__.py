from runner.methods.fit.fitter import Fitter

__all__ = ["Fitter"]
