"""Text normalisation, and codecs from concepts or captions to ids and back."""
