from runner.methods.simulate.simulator import Simulator

__all__ = ["Simulator"]
