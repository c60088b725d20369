from runner.methods.mcmc.sampler import PosteriorSampler

__all__ = ["PosteriorSampler"]
