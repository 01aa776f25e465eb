"""What the tables of a program say, without following its code."""
