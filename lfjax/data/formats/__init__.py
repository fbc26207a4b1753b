"""The file formats. Each gives records: where one stands, and its fields under the user's own names."""
