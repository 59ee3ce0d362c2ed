"""A folder for each family of metrics. `catalog` lists them."""
