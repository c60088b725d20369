# @package _global_
# A well-mixed box of air. Wind u brings in Cin, a source adds R, and the gas decays at rate k.
# This is a teaching example: its numbers are used as given, though their units are inconsistent.
balance: |-
  dC/dt = u/L*Cin + R/(W*H*L) - (u/L + k)*C
  C(0) = C0
model: ${balance}
parameters: {W: 4, H: 5, L: 4}
