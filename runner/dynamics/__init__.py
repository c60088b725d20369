"""ODEs: their solvers, and the kernels behind them."""
