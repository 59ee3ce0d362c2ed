"""The numbers that kernels and their callers exchange."""

# A cell's outcome. TN to TP index the tallies, and are sums of PREDICTED and TRUE.
TN, FP, FN, TP, LEFT_OUT = range(5)
PREDICTED, TRUE = FP, FN

# Fault flags. A suspect cell is left out, and Python decides whether it is an error.
BAD_TRUTH, BAD_WEIGHT, BAD_INDEX, NAN_SCORE = 1, 2, 4, 8

# In place of a row's class id: the row is left out, or is not valid.
NO_CLASS, BAD_CLASS = -1, -2
# In place of a predicted id: the row predicts nothing, which is a miss but no false positive.
NO_PREDICTION = -3

# More fault flags: a cell that is NaN or is not 0/1 truth, and a score outside [0, 1].
SUSPECT, NOT_PROBABILITY = 16, 32
