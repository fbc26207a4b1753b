"""SQL queries as questions. A query holds terms and conditions, which hold queries, so these modules call each other."""
