"""Long work: a keeper holds the records, and gives each job a Ray actor."""
