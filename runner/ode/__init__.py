"""Solve a model's ODE for many draws: exactly, with adaptive steps, or by Euler's method."""
