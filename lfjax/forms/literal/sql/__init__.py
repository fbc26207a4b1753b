"""SQL queries as questions. Terms and conditions hold queries in turn, so these modules call each other."""
