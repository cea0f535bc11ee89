"""Long recordings: their positions, samples and marks, and the search for events in them."""
