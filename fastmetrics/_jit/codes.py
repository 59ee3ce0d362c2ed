"""The numbers that kernels and their callers exchange.

A kernel can neither raise nor return objects, so outcomes, missing ids and faults are all small
integers. They are compiled into the machine code.
"""

# A cell's outcome. TN to TP index the tallies. A cell that is left out has none of them.
TN = 0
FP = 1
FN = 2
TP = 3
LEFT_OUT = 4

# The two bits of which an outcome is made: TP is PREDICTED | TRUE, and TN has neither.
PREDICTED = FP
TRUE = FN

# Fault flags, which a kernel returns joined with `|`. It leaves a suspect cell out, and Python
# decides whether that cell is an error.
BAD_TRUTH = 1  # truth that is neither 0 nor 1, and that no option excuses
BAD_WEIGHT = 2  # a weight that is negative, infinite or NaN
BAD_INDEX = 4  # a class id or a sparse index that is out of range
NAN_SCORE = 8
SUSPECT = 16  # a cell that is NaN, or is not 0/1 truth, where the kernel does not say which
NOT_PROBABILITY = 32  # a score outside [0, 1]

# What stands for a row's class id when it has none.
NO_CLASS = -1  # the row is left out
BAD_CLASS = -2  # the row is not valid
NO_PREDICTION = -3  # the row predicts nothing: a miss, but no false positive of any class
