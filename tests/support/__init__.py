"""What the tests in Python share: a real opserved, and models and certificates to give it."""
