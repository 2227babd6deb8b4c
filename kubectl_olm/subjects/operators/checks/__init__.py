"""What a new bundle would do, told before it is approved."""
