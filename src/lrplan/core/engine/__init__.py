"""From a call to a rate: phases are laid out as a curve of pieces, which a backend evaluates."""
