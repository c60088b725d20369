from runner.methods.bootstrap.bootstrapper import Bootstrapper

__all__ = ["Bootstrapper"]
