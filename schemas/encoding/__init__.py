"""Turns features into the bytes of an Example or a SequenceExample, and back."""
