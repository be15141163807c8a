"""From a call to a rate: phases are resolved into a curve of pieces, which a backend evaluates."""
