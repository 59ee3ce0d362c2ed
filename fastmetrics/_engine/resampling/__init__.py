"""What each row adds to each statistic, found once and then reweighted for every resample."""
