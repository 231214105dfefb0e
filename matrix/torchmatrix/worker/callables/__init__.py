"""What a case that hands over a callable gets, and what is read from that callable."""
