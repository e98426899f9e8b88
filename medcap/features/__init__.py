"""From images to an encoder's features: pixels, the feature cache and examples."""
