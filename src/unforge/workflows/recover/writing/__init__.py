"""From structured statements to C text."""
