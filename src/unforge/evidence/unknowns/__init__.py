"""Open questions, with the evidence for and against, revision by revision."""
