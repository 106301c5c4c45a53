"""Models trained as the target was, on records whose membership is known."""
