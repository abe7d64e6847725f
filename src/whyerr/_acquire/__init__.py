"""Which data to buy: new rows, second labels or a column."""
