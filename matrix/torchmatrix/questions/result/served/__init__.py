"""Does a server compute the same? Its responses are compared, and what its models return."""
