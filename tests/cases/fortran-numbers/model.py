"""A tracer front passing a well, printed as a Fortran E format prints it."""

import math
import sys


def fortran(value):
    digits, power = f"{value:.6E}".split("E")
    return digits + power if len(power) > 3 else digits + letter + power  # No room for the E beside three digits.


speed, letter = float(sys.argv[1]), sys.argv[2]
print("time,CONC")
for day in range(1, 31):
    print(f"{fortran(day)},{fortran(5 * math.erfc((10 - speed * day) / (0.63 * math.sqrt(day) * speed**0.5)))}")
