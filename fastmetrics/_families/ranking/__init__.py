"""AUC and average precision: the order of each label's scores."""
