"""Each case brings a state about on the real controllers, and follows the doctor's advice out of it."""
